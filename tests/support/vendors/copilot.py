"""The real Copilot CLI."""

import json

from tests.support.agents import RealAgent


class Copilot(RealAgent):
    name, program, api = "copilot", "copilot", "chat"
    ready, dialog = "/ commands", "Do you want to"
    mcp_tool = "{}-{}"

    def configure(self):
        self.machine.env |= {
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_MODEL": "mock-model",
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_BASE_URL": f"{self.model.url}/v1",
        }
        self.write(".copilot/config.json", {"trustedFolders": [str(self.machine.project)]})

    def questioning(self):
        form = {"properties": {"colour": {"type": "string", "enum": ["Red", "Blue"]}}}
        return f"TOOL: ask_user {json.dumps({'message': 'Which colour?', 'requestedSchema': form})}"

    def stop_asking(self):
        self.machine.env["COPILOT_ALLOW_ALL"] = "true"


AGENT = Copilot
