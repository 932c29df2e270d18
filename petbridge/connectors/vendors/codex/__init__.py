"""OpenAI's Codex CLI."""

import codecs
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from msgspec.structs import replace

from ding.session.info import COMPANION_SUFFIX
from ding.terminal.profiles import Profile
from petbridge.connectors.claude_style import SHARED_STEPS, ClaudeStyle
from petbridge.connectors.connector import Freedom
from petbridge.connectors.install import files
from petbridge.connectors.install.codex_trust import all_trusted
from petbridge.connectors.install.documents import Document, Syntax
from petbridge.connectors.install.parts import OffSwitch, Part, servers, skills
from petbridge.connectors.install.setup import Setup, path_from
from petbridge.connectors.payload import Payload, items, parse, text
from petbridge.connectors.vendors.codex import progress, rollout
from petbridge.core.hook_turns import ASKING
from petbridge.core.hooks import Hook, Step

if TYPE_CHECKING:
    from petbridge.connectors.archives import Archive
    from petbridge.connectors.arguments import CommandLine
    from petbridge.connectors.channel import ChannelKind
    from petbridge.connectors.history import History
    from petbridge.connectors.launching import LaunchRequest, Plan
    from petbridge.connectors.workers.driver import WorkerKind

# The only event of Codex's older `notify` setting, whose payload has different field names.
NOTIFY = "agent-turn-complete"
ROLLOUT_TAIL = 4 * 2**20
# Codex passes an MCP server only the variables listed here, plus HOME, PATH and the like.
_PASSED_ON = [
    *("PETBRIDGE_SESSION", "PETBRIDGE_TASK", "PET_BRIDGE_URL", "PET_BRIDGE_TOKEN"),
    *("ST_AGENT", "ST_ROOT", "XDG_STATE_HOME", "CODEX_HOME"),
]


class Codex(ClaudeStyle):
    name = "codex"
    title = "Codex"
    marks = ("CODEX_THREAD_ID",)
    folder_variables = ("CODEX_HOME",)
    endpoint_variables = ("OPENAI_BASE_URL",)
    programs = ("codex",)
    program_paths = ("@openai/codex/bin/", "/codex-x86_64-", "/codex-aarch64-")
    tested = "0.177.3"
    next_step = (
        'When it next starts, Codex shows "Hooks need review". None runs until you trust them, '
        "there or in /hooks."
    )
    starts_with_a_prompt = True
    plan_menu = "Implement this plan?"
    transcript_tells_state = True
    esc_leaves_commands = True
    steps: ClassVar = SHARED_STEPS | {"Interrupt": Step.INTERRUPT}

    def reduce(self, payload: Payload, event: str = "") -> Hook | None:
        if payload.get("type") != NOTIFY:
            return super().reduce(payload, event)
        if _is_title_thread(payload):
            return None
        ids = {"session_id": payload.get("thread-id"), "turn_id": payload.get("turn-id")}
        return super().reduce(ids | {"cwd": payload.get("cwd")}, NOTIFY)

    def step(self, name: str, payload: Payload) -> Step | None:
        if name == "PreToolUse" and payload.get("tool_name") == "request_user_input":
            return Step.QUESTION
        return Step.STOP if name == NOTIFY else super().step(name, payload)

    def answerable(self, hook: Hook) -> bool:
        return super().answerable(hook) and _reviewer(hook.transcript) == "user"

    def is_shared(self, arguments: Sequence[str]) -> bool:
        is_a_sessions = any(word.endswith(f".{COMPANION_SUFFIX}") for word in arguments)
        return "app-server" in arguments and not is_a_sessions

    def own_conversation(self, meta: Payload, environment: Mapping[str, str]) -> str:
        return text(meta.get("sessionId") or meta.get("threadId"))

    def aside(self, hook: Hook, *, by_companion: bool) -> Hook | None:
        """A `/side` chat sends hooks as if it were a conversation. Only its requests count."""
        if by_companion and not hook.transcript and hook.step is not Step.NOTHING:
            # No rollout names the side chat's parent here. The terminal shows its dialogs.
            return None
        if hook.subagent or not (main := rollout.main_conversation_of(hook.transcript)):
            return hook
        step = hook.step if hook.step in (*ASKING, Step.TOOL) else Step.TOOL_END
        return replace(hook, step=step, session_id=main, subagent=hook.session_id, transcript="")

    def channels(self) -> "Sequence[ChannelKind]":
        from petbridge.connectors.vendors.codex.channel import AppServer
        from petbridge.connectors.vendors.codex.queue import Queue

        return AppServer(self.folder()), Queue()

    def launch(self, wish: "LaunchRequest") -> "Plan | None":
        from petbridge.connectors.vendors.codex.launch import plan

        return plan(wish, self.parts(wish.setup), self.folder())

    def reduce_record(self, record: Payload) -> Hook | None:
        return progress.reduce_record(record)

    def history(self, conversation: str, transcript: str = "") -> "History":
        from petbridge.connectors.vendors.codex.history import Rollout

        return Rollout(self.folder(), conversation, transcript)

    def archive(self) -> "Archive":
        from petbridge.connectors.vendors.codex.history import archive

        return archive(self.folder())

    def command_line(self) -> "CommandLine":
        from petbridge.connectors.vendors.codex.arguments import COMMAND_LINE

        return COMMAND_LINE

    def last_arguments(
        self, arguments: tuple[str, ...], history: "History | None", mode: str
    ) -> tuple[str, ...]:
        from petbridge.connectors.vendors.codex import modes

        return modes.last_arguments(arguments, history.file() if history else "")

    def copy_arguments(
        self, arguments: tuple[str, ...], history: "History | None"
    ) -> tuple[str, ...]:
        from petbridge.connectors.vendors.codex import modes

        return modes.last_arguments(arguments, history.file() if history else "", is_copy=True)

    def freedom(self, arguments: Sequence[str], history: "History | None") -> Freedom:
        from petbridge.connectors.vendors.codex import modes

        return modes.freedom(history.file() if history else "")

    def arguments_for(self, freedom: Freedom) -> tuple[str, ...]:
        """`workspace-write` lets commands write too, so it exceeds `Freedom.EDITS`."""
        sandbox = "workspace-write" if freedom >= Freedom.SANDBOXED else "read-only"
        return "--sandbox", sandbox, "--ask-for-approval", "on-request"

    def profile(self) -> Profile:
        from petbridge.connectors.vendors.codex import screen

        return screen.profile(self.folder())

    def worker(self) -> "WorkerKind":
        from petbridge.connectors.vendors.codex.worker import CodexDriver
        from petbridge.connectors.workers.driver import WorkerKind, runs

        return WorkerKind(CodexDriver, runs("codex", "app-server"))

    def folder(self) -> Path:
        return path_from("CODEX_HOME", ".codex")

    def parts(self, setup: Setup) -> list[Part]:
        folder = setup.within(".codex", self.folder())
        config = Document(folder / "config.toml", Syntax.TOML)
        passed_on = {"env_vars": _PASSED_ON}
        mail = setup.server() | passed_on | {"default_tools_approval_mode": "approve"}
        return [
            *self.hooks(self._hooks_file(setup), setup),
            OffSwitch(config, ["features", "hooks"], False),
            *servers(config, ["mcp_servers"], mail, setup.server("--tasks") | passed_on),
            *skills(folder / "skills"),
        ]

    def warnings(self, setup: Setup) -> list[str]:
        hooks = self._hooks_file(setup)
        content = files.read(hooks.path) or b""
        keys = hooks.load(content).keys() - {"hooks", "description"}
        faults = [f"the key {key!r}" for key in sorted(keys)]
        faults += ["a byte order mark"] * content.startswith(codecs.BOM_UTF8)
        return [f"Codex ignores all of {hooks.path} while it has {fault}." for fault in faults]

    def trusts(self, setup: Setup) -> bool:
        config = Document(self.folder() / "config.toml", Syntax.TOML)
        return all_trusted(self._hooks_file(setup), config)

    def _hooks_file(self, setup: Setup) -> Document:
        return Document(setup.within(".codex", self.folder()) / "hooks.json")


def _is_title_thread(payload: Payload) -> bool:
    """Codex generates each conversation's title in a hidden thread, which also calls `notify`."""
    asked = text(next(iter(items(payload.get("input-messages"))), None))
    answer = parse(text(payload.get("last-assistant-message"), 1000))
    return "single-line task title" in asked or list(answer) == ["title"]


def _reviewer(rollout: str) -> str:
    """Who answers this turn's approvals. Read from the rollout: flags and menus can change it."""
    if not os.path.isfile(rollout):
        return "user"
    try:
        with open(rollout, "rb") as file:
            file.seek(max(0, os.path.getsize(rollout) - ROLLOUT_TAIL))
            named = re.findall(rb'"approvals_reviewer":"(\w+)"', file.read(ROLLOUT_TAIL))
    except OSError:
        return "user"
    return str(named[-1], "ascii") if named else "user"


CONNECTOR = Codex()
