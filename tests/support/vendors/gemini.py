"""The real Gemini CLI."""

import json

from tests.support.agents import KEY, RealAgent
from tests.support.mock_script import QUESTION


class Gemini(RealAgent):
    name, program, api = "gemini", "gemini", "gemini"
    ready, dialog = "Type your message", "Allow execution of"
    mcp_tool = "mcp_{}_{}"

    def configure(self):
        self.machine.env |= {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": self.model.url}
        settings = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "model": {"name": "gemini-2.5-flash"},
            "privacy": {"usageStatisticsEnabled": False},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
        }
        self.write(".gemini/settings.json", settings)
        self.write(".gemini/trustedFolders.json", {str(self.machine.project): "TRUST_FOLDER"})

    def questioning(self):
        question = {"type": "choice"} | QUESTION
        return f"TOOL: ask_user {json.dumps({'questions': [question]})}"


AGENT = Gemini
