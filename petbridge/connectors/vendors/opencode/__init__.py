"""OpenCode, through the plugin in hooks/plugins/opencode.

Its files and variables are named after `name`, so a fork that renames them can be a subclass.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from msgspec.structs import replace

from ding.paths import xdg_folder
from ding.terminal.profiles import Profile
from petbridge.connectors.connector import Connector
from petbridge.connectors.install.documents import Document, Syntax
from petbridge.connectors.install.parts import (
    Feature,
    Item,
    OwnedKey,
    Part,
    plugin,
    servers,
    skills,
)
from petbridge.connectors.install.setup import Setup, path_from, value_of
from petbridge.connectors.payload import Payload, items, question_of, text
from petbridge.core.hooks import Hook, Step
from petbridge.core.requests import Content

if TYPE_CHECKING:
    from petbridge.connectors.archives import Archive
    from petbridge.connectors.arguments import CommandLine
    from petbridge.connectors.channel import ChannelKind
    from petbridge.connectors.history import History
    from petbridge.connectors.launching import LaunchRequest, Plan
    from petbridge.connectors.workers.driver import WorkerKind

_TUI_PLUGIN = "./plugins/petbridge/channel.mjs"


class OpenCode(Connector):
    name = "opencode"
    title = "OpenCode"
    marks = ("OPENCODE_PID",)
    folder_variables = ("XDG_DATA_HOME", "OPENCODE_DB")
    endpoint_variables: ClassVar[tuple[str, ...]] = ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL")
    programs: ClassVar[tuple[str, ...]] = ("opencode",)
    tested = "1.19.5"
    steps: ClassVar = {
        "session.created": Step.START,
        "session.status": Step.PROMPT,
        "permission.asked": Step.PERMISSION,
        "permission.updated": Step.PERMISSION,
        "permission.replied": Step.TOOL_END,
        "question.asked": Step.QUESTION,
        "question.replied": Step.TOOL_END,
        "question.rejected": Step.TOOL_END,
        "session.error": Step.FAILURE,
        "session.deleted": Step.CLEAR,
    }
    fields: ClassVar = {"request": "request_id"}

    def reduce(self, payload: Payload, event: str = "") -> Hook | None:
        hook = super().reduce(payload, event)
        if hook and hook.step is Step.START:
            return replace(hook, predecessor=text(payload.get("predecessor")))
        return hook

    def predecessor(self, hook: Hook) -> str:
        return hook.predecessor

    def step(self, name: str, payload: Payload) -> Step | None:
        if payload.get("status") == "idle":
            return Step.INTERRUPT if payload.get("refused") else Step.STOP
        if payload.get("error") == "MessageAbortedError":
            return Step.INTERRUPT
        return super().step(name, payload)

    def request(self, tool: str, arguments: object) -> str:
        return text(arguments)

    def content(self, payload: Payload) -> Content:
        if asked := items(payload.get("questions")):
            return Content(questions=tuple(map(question_of, asked)))
        return super().content(payload)

    def channels(self) -> "Sequence[ChannelKind]":
        from petbridge.connectors.vendors.opencode.channel import Plugin

        return (Plugin(),)

    def launch(self, wish: "LaunchRequest") -> "Plan | None":
        from petbridge.connectors.vendors.opencode.launch import plan

        folder = wish.setup.home / "launch" / self.name
        return plan(wish, self.name, folder, self._parts_in(folder, wish.setup))

    def is_shared(self, arguments: Sequence[str]) -> bool:
        return bool({"serve", "web", "acp"}.intersection(arguments[:1]))

    def history(self, conversation: str, transcript: str = "") -> "History":
        from petbridge.connectors.vendors.opencode.history import Database

        return Database(Path(transcript or self._database()), conversation)

    def _database(self) -> Path:
        data = path_from("XDG_DATA_HOME", ".local/share") / self.name
        file = value_of(f"{self.name.upper()}_DB") or f"{self.name}.db"
        return data / file

    def archive(self) -> "Archive":
        from petbridge.connectors.vendors.opencode.history import archive

        return archive(self._database())

    def command_line(self) -> "CommandLine":
        from petbridge.connectors.vendors.opencode.arguments import COMMAND_LINE

        return COMMAND_LINE

    def last_arguments(
        self, arguments: tuple[str, ...], history: "History | None", mode: str
    ) -> tuple[str, ...]:
        """With no `--agent`, OpenCode resumes with the agent of the conversation's last prompt."""
        from petbridge.connectors.vendors.opencode.arguments import BUILT_IN_AGENTS

        line = self.command_line()
        given = dict(line.split(arguments)).get("--agent", ("",))[-1].removeprefix("--agent=")
        if "custom" in mode.split() and given in BUILT_IN_AGENTS:
            arguments = line.changing(arguments, {"--agent": None})
        return line.in_mode(arguments, mode)

    def profile(self) -> Profile:
        from petbridge.connectors.vendors.opencode import screen

        return screen.profile(self.folder())

    def worker(self) -> "WorkerKind":
        from petbridge.connectors.vendors.opencode.worker import kind

        return kind(self.name)

    def folder(self) -> Path:
        return xdg_folder("XDG_CONFIG_HOME", ".config") / self.name

    def parts(self, setup: Setup) -> list[Part]:
        return self._parts_in(setup.within(f".{self.name}", self.folder()), setup)

    def _parts_in(self, folder: Path, setup: Setup) -> list[Part]:
        # OpenCode merges its .json and .jsonc files. Always use .json, even if a .jsonc appears
        # later.
        config = Document(folder / f"{self.name}.json", Syntax.JSON5)
        mail, tasks = (
            {"type": "local", "command": [s["command"], *s["args"]], "environment": s["env"]}
            for s in (setup.server(), setup.server("--tasks"))
        )
        return [
            *plugin("opencode", folder / "plugins", setup, self.name),
            *plugin("js", folder / "plugins/petbridge", setup),
            *plugin("opencode-tui", folder / "plugins/petbridge", setup, self.name),
            Item(Document(folder / "tui.json", Syntax.JSON5), ["plugin"], _TUI_PLUGIN),
            *servers(config, ["mcp"], mail, tasks),
            # OpenCode allows any tool that has no rule, and delegation must be approved.
            OwnedKey(config, ["permission", "petbridge-tasks_*"], "ask", feature=Feature.TASKS),
            *skills(folder / "skills"),
        ]


CONNECTOR = OpenCode()
