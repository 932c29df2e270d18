"""Pi, through the extension in hooks/plugins/pi."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from ding.terminal.profiles import Profile
from petbridge.connectors.capabilities import Capability
from petbridge.connectors.connector import Connector
from petbridge.connectors.install.documents import Document
from petbridge.connectors.install.parts import Feature, OwnedKey, Part, plugin
from petbridge.connectors.install.setup import Setup, path_from
from petbridge.connectors.payload import Payload
from petbridge.core.hooks import Step

if TYPE_CHECKING:
    from petbridge.connectors.archives import Archive
    from petbridge.connectors.arguments import CommandLine
    from petbridge.connectors.channel import ChannelKind
    from petbridge.connectors.history import History
    from petbridge.connectors.launching import LaunchRequest, Plan
    from petbridge.connectors.workers.driver import WorkerKind


class Pi(Connector):
    name = "pi"
    title = "Pi"
    marks = ("PI_CODING_AGENT",)
    folder_variables = ("PI_CODING_AGENT_DIR", "PI_CODING_AGENT_SESSION_DIR")
    endpoint_variables = ("AZURE_OPENAI_BASE_URL", "LLAMA_BASE_URL")
    programs = ("pi",)
    program_paths = ("/pi-coding-agent/dist/",)
    tested = "1.10.0"
    lacks: ClassVar = {Capability.QUESTIONS: "It has no tool that asks a question."}
    steps: ClassVar = {
        "session_start": Step.START,
        "message_start": Step.PROMPT,
        "ui_prompt_start": Step.QUESTION,
        "ui_prompt_end": Step.TOOL_END,
        "session_before_compact": Step.COMPACT,
        "session_compact": Step.COMPACT_END,
        "session_compact_failed": Step.COMPACT_END,
        "agent_settled": Step.STOP,
        "session_shutdown": Step.END,
    }

    def step(self, name: str, payload: Payload) -> Step | None:
        if payload.get("aborted"):
            return Step.INTERRUPT
        if payload.get("error"):
            return Step.FAILURE
        if name == "ui_prompt_start" and payload.get("kind") == "confirm":
            return Step.PERMISSION
        if name == "session_shutdown" and payload.get("reason") != "quit":
            return Step.CLEAR
        return super().step(name, payload)

    def channels(self) -> "Sequence[ChannelKind]":
        from petbridge.connectors.vendors.pi.channel import Extension

        return (Extension(),)

    def history(self, conversation: str, transcript: str = "") -> "History":
        from petbridge.connectors.vendors.pi.history import SessionFile

        return SessionFile(self._sessions(), conversation, transcript)

    def _sessions(self) -> Path:
        return path_from("PI_CODING_AGENT_SESSION_DIR", self.folder() / "sessions")

    def archive(self) -> "Archive":
        from petbridge.connectors.vendors.pi.history import archive

        return archive(self._sessions())

    def command_line(self) -> "CommandLine":
        from petbridge.connectors.vendors.pi.arguments import COMMAND_LINE

        return COMMAND_LINE

    def launch(self, wish: "LaunchRequest") -> "Plan | None":
        from petbridge.connectors.vendors.pi.launch import plan

        folder = wish.setup.home / "launches" / self.name
        return plan(wish, folder, _extension(folder, wish.setup), _mail_server(wish.setup))

    def profile(self) -> Profile:
        from petbridge.connectors.vendors.pi import screen

        return screen.profile(self.folder())

    def worker(self) -> "WorkerKind":
        from petbridge.connectors.vendors.pi.worker import WORKER

        return WORKER

    def folder(self) -> Path:
        return path_from("PI_CODING_AGENT_DIR", ".pi/agent")

    def parts(self, setup: Setup) -> list[Part]:
        folder = setup.within(".pi", self.folder())
        servers = Document(folder / "mcp.json")
        # No server for delegation: that must be approved each time, and Pi asks for nothing.
        return [
            *_extension(folder / "extensions/petbridge", setup),
            OwnedKey(
                servers, ["mcpServers", "petbridge"], _mail_server(setup), feature=Feature.MCP
            ),
        ]


def _extension(folder: Path, setup: Setup) -> list[Part]:
    return [*plugin("pi", folder, setup), *plugin("js", folder, setup)]


def _mail_server(setup: Setup) -> Payload:
    """By default Pi offers a server's tools only to scripts that the model must write."""
    return setup.server() | {"exposure": "direct"}


CONNECTOR = Pi()
