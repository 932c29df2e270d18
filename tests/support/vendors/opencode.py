"""The real OpenCode."""

import json

from tests.support.agents import RealAgent
from tests.support.mock_script import QUESTION


class OpenCode(RealAgent):
    name, program, api = "opencode", "opencode", "chat"
    ready, dialog = "Ask anything", "Permission required"
    mcp_tool = "{}_{}"
    config_variable = "OPENCODE_CONFIG_CONTENT"

    def configure(self):
        limits = {"limit": {"context": 100000, "output": 4000}}
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.model.url}/v1"},
            "models": {"a": limits, "b": limits},
        }
        config = {
            "model": "mock/a",
            "enabled_providers": ["mock"],
            "provider": {"mock": provider},
            "permission": {"bash": "ask"},
            "share": "disabled",
        }
        for feature in ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"):
            self.machine.env[f"{self.name.upper()}_DISABLE_{feature}"] = "1"
        self.machine.env[self.config_variable] = json.dumps(config)
        self.machine.env["npm_config_offline"] = "true"

    def headless(self, prompt):
        # It quotes an argument that has a space in it.
        return [*self.command, "run", *prompt.split(" ")]

    def questioning(self):
        question = {k: v for k, v in QUESTION.items() if k != "multiSelect"}
        return f"TOOL: question {json.dumps({'questions': [question]})}"

    def stop_asking(self):
        config = json.loads(self.machine.env[self.config_variable]) | {"permission": {}}
        self.machine.env[self.config_variable] = json.dumps(config)


AGENT = OpenCode
