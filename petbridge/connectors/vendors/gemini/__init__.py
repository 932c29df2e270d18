"""Google's Gemini CLI."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from ding.terminal.profiles import Profile
from petbridge.connectors.capabilities import Capability
from petbridge.connectors.connector import HOOK_TIMEOUT, Connector, Reply
from petbridge.connectors.install.documents import Document, Syntax
from petbridge.connectors.install.parts import HookGroup, OffSwitch, Part, servers, skills
from petbridge.connectors.install.setup import Setup, path_from
from petbridge.connectors.payload import Payload
from petbridge.core.causes import cause_of
from petbridge.core.hooks import Hook, Step

if TYPE_CHECKING:
    from petbridge.connectors.archives import Archive
    from petbridge.connectors.arguments import CommandLine
    from petbridge.connectors.channel import ChannelKind
    from petbridge.connectors.history import History
    from petbridge.connectors.launching import LaunchRequest, Plan
    from petbridge.connectors.workers.driver import WorkerKind


class Gemini(Connector):
    name = "gemini"
    title = "Gemini CLI"
    aliases = ("gemini-cli",)
    marks = ("GEMINI_CLI",)
    folder_variables = ("GEMINI_CLI_HOME",)
    endpoint_variables = (
        *("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL", "CODE_ASSIST_ENDPOINT"),
        *("GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_GCA"),
    )
    programs = ("gemini",)
    program_paths = ("@google/gemini-cli/",)
    tested = "0.72.0"
    lacks: ClassVar = {
        Capability.TOOLS: "Only after `agent add gemini`. It takes settings for one launch only "
        "from a file that root owns."
    }
    transcript_tells_state = True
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
            return Step.FAILURE  # Gemini CLI's hooks give no other sign of an API error.
        if name == "SessionEnd" and payload.get("reason") == "clear":
            return Step.CLEAR
        return super().step(name, payload)

    def context(self, words: str) -> Reply:
        return {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": words}}

    def continue_reply(self, words: str) -> Reply:
        return {"decision": "deny", "reason": words}

    def channels(self) -> "Sequence[ChannelKind]":
        from petbridge.connectors.vendors.gemini.channel import Transcript

        return (Transcript(),)

    def reduce_record(self, record: Payload) -> Hook | None:
        from petbridge.connectors.vendors.gemini.history import ending_in

        if (ending := ending_in(record)) is None:
            return None
        step = Step.FAILURE if ending.error else Step.INTERRUPT
        return Hook(source=self.name, name=ending.outcome, step=step, cause=cause_of(ending.error))

    def history(self, conversation: str, transcript: str = "") -> "History":
        from petbridge.connectors.vendors.gemini.history import Chat

        return Chat(self.folder(), conversation, transcript)

    def archive(self) -> "Archive":
        from petbridge.connectors.vendors.gemini.history import archive

        return archive(self.folder())

    def command_line(self) -> "CommandLine":
        from petbridge.connectors.vendors.gemini.arguments import COMMAND_LINE

        return COMMAND_LINE

    def launch(self, wish: "LaunchRequest") -> "Plan | None":
        from petbridge.connectors.vendors.gemini.launch import plan

        return plan(wish)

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
