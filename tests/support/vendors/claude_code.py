"""The real Claude Code."""

from typing import ClassVar

from tests.support.agents import KEY, RealAgent


class ClaudeCode(RealAgent):
    name, program, api = "claude-code", "claude", "anthropic"
    ready, dialog = "manual mode on", "Do you want to proceed?"
    mcp_tool = "mcp__{}__{}"
    # Else it names no MCP tool up front.
    variables: ClassVar = {"ENABLE_TOOL_SEARCH": "false"}

    def configure(self):
        self.machine.env |= {
            "ANTHROPIC_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": self.model.url,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
        }
        account = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [KEY[-20:]]},
            "projects": {str(self.machine.project): {"hasTrustDialogAccepted": True}},
        }
        self.write(".claude.json", account)
        # Else it starts in auto mode, and asks for nothing.
        permissions = {"defaultMode": "default", "disableAutoMode": "disable"}
        self.write(".claude/settings.json", {"permissions": permissions})

    def questioning(self):
        return "ASK"

    def stop_asking(self):
        self.write(".claude/settings.json", {})


AGENT = ClaudeCode
