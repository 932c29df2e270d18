"""The real Qwen Code."""

import json

from tests.support.agents import KEY, RealAgent
from tests.support.mock_script import QUESTION
from tests.support.node24 import use_node24


class Qwen(RealAgent):
    name, program, api = "qwen", "qwen", "qwen"
    ready, dialog = "Type your message", "Allow execution of"
    mcp_tool = "mcp__{}__{}"

    def configure(self):
        use_node24(self.machine)
        self.machine.env |= {
            "OPENAI_API_KEY": KEY,
            "OPENAI_BASE_URL": f"{self.model.url}/v1",
            "OPENAI_MODEL": "mock-model",
        }
        self._settle("default")

    def stop_asking(self):
        self._settle("yolo")

    def _settle(self, mode):
        memory = ("enableManagedAutoMemory", "enableManagedAutoDream", "enableAutoSkill")
        settings = {
            "general": {"enableAutoUpdate": False},
            "memory": dict.fromkeys(memory, False),
            "privacy": {"usageStatisticsEnabled": False},
            "security": {"auth": {"selectedType": "openai"}},
            "tools": {"approvalMode": mode},
            "ui": {"enableFollowupSuggestions": False},
        }
        self.write(".qwen/settings.json", settings)

    def questioning(self):
        return f"TOOL: ask_user_question {json.dumps({'questions': [QUESTION]})}"


AGENT = Qwen
