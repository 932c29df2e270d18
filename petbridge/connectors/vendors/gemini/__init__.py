"""Google's Gemini CLI."""

from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from ding.profiles import Profile
from petbridge.connectors.capabilities import Capability, all_but
from petbridge.connectors.connector import HOOK_TIMEOUT, Connector, Reply
from petbridge.connectors.install.documents import Document, Syntax
from petbridge.connectors.install.parts import HookGroup, OffSwitch, Part, servers, skills
from petbridge.connectors.install.setup import Setup, path_from
from petbridge.connectors.payload import Payload
from petbridge.core.hooks import Step

if TYPE_CHECKING:
    from petbridge.connectors.workers.driver import WorkerKind


class Gemini(Connector):
    name = "gemini"
    title = "Gemini CLI"
    aliases = ("gemini-cli",)
    marks = ("GEMINI_CLI",)
    folder_variables = ("GEMINI_CLI_HOME",)
    programs = ("gemini",)
    program_paths = ("@google/gemini-cli/",)
    tested = "0.72.0"
    lacks = all_but(
        Capability.STATE,
        Capability.WAITING,
        Capability.ERROR,
        Capability.MAIL,
        Capability.TOOLS,
        Capability.WORKER,
        reason="petbridge knows neither its command line nor its files.",
    )
    steps: ClassVar = {
        "SessionStart": Step.START,
        "BeforeAgent": Step.PROMPT,
        "BeforeTool": Step.TOOL,
        "Notification": Step.PERMISSION,
        "AfterTool": Step.TOOL_END,
        "AfterAgent": Step.STOP,
        "SessionEnd": Step.END,
    }

    def step(self, name: str, payload: Payload) -> Step | None:
        if name == "Notification" and payload.get("notification_type") != "ToolPermission":
            return Step.NOTHING
        if name == "AfterAgent" and payload.get("prompt_response") == "[no response text]":
            return Step.FAILURE  # The only sign that it gives of an API error.
        if name == "SessionEnd" and payload.get("reason") == "clear":
            return Step.CLEAR
        return super().step(name, payload)

    def context(self, words: str) -> Reply:
        return {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": words}}

    def carry_on(self, words: str) -> Reply:
        return {"decision": "deny", "reason": words}

    def profile(self) -> Profile:
        from petbridge.connectors.vendors.gemini import screen

        return screen.profile(self.folder())

    def worker(self) -> "WorkerKind":
        from petbridge.connectors.workers.acp import Acp
        from petbridge.connectors.workers.driver import WorkerKind, runs

        return WorkerKind(Acp, runs("gemini", "--acp", "--approval-mode", "default"))

    def folder(self) -> Path:
        return path_from("GEMINI_CLI_HOME", "") / ".gemini"

    def parts(self, setup: Setup) -> list[Part]:
        folder = setup.within(".gemini", self.folder())
        settings = Document(folder / "settings.json", Syntax.JSON5)
        hook = {"name": "petbridge", "type": "command", "command": setup.command(self.name)}
        hook_with_timeout = hook | {"timeout": HOOK_TIMEOUT * 1000}
        mail = setup.server() | {"trust": True}
        return [
            *(HookGroup(settings, ["hooks", event], hook_with_timeout) for event in self.steps),
            OffSwitch(settings, ["hooksConfig", "enabled"], False),
            OffSwitch(settings, ["hooksConfig", "disabled"], "petbridge"),
            *servers(settings, ["mcpServers"], mail, setup.server("--tasks")),
            *skills(folder / "skills"),
        ]


CONNECTOR = Gemini()
