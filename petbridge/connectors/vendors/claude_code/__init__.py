"""Anthropic's Claude Code."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from ding.terminal.profiles import Profile
from petbridge.connectors.claude_style import SHARED_STEPS, ClaudeStyle
from petbridge.connectors.connector import Freedom, Reply
from petbridge.connectors.install.documents import Document
from petbridge.connectors.install.parts import (
    Feature,
    Item,
    OffSwitch,
    Part,
    plugin,
    servers,
    skills,
)
from petbridge.connectors.install.setup import Setup, path_from
from petbridge.connectors.install.status_line import StatusLine
from petbridge.connectors.payload import (
    MAX_PATH,
    Payload,
    at,
    items,
    percent,
    question_of,
    resets_of,
    text,
    words,
)
from petbridge.connectors.vendors import cursor
from petbridge.connectors.vendors.claude_code import progress
from petbridge.core.agents import State, Usage
from petbridge.core.hooks import Hook, Step
from petbridge.core.requests import Answer, Content

if TYPE_CHECKING:
    from petbridge.connectors.archives import Archive
    from petbridge.connectors.arguments import CommandLine
    from petbridge.connectors.channel import ChannelKind
    from petbridge.connectors.history import History
    from petbridge.connectors.launching import LaunchRequest, Plan
    from petbridge.connectors.workers.driver import WorkerKind

# Not a hook: the status line's input is passed on under this name.
STATUS_LINE = "StatusLine"
# The notification types that mean a dialog is open. Others, such as the repeating idle reminder,
# ask for nothing. Old versions send no type, hence None.
_DIALOG_NOTICES = ("permission_prompt", "elicitation_dialog", None)
# The tools whose calls the mod does not track. Must match `TRACKED` in mod.js, and hook.sh.
_UNTRACKED = ("WebFetch", "WebSearch")
_MOD_FOLDER = "skills/petbridge"
# Claude Code gives a longer paste to the model as an attachment, not as the user's own words.
_PASTE_CHARACTERS, _PASTE_LINES = 800, 4


class ClaudeCode(ClaudeStyle):
    name = "claude-code"
    title = "Claude Code"
    aliases = ("claude",)
    # Not CLAUDECODE, which its editor extensions also set in a person's own terminal.
    marks = ("CLAUDE_CODE_SESSION_ID",)
    folder_variables = ("CLAUDE_CONFIG_DIR",)
    types_paths_as_text = True
    # A bare path also becomes an image, but only if Enter waits for the conversion, and the text
    # gets rewrapped.
    typed_image = '@"{}"'
    # Continuing was seen to take 71 s. The user may have turned the feature off, or pressed Esc.
    continues_within = 300
    endpoint_variables = (
        *("ANTHROPIC_BASE_URL", "ANTHROPIC_BEDROCK_BASE_URL", "ANTHROPIC_VERTEX_BASE_URL"),
        *("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"),
    )
    programs = ("claude",)
    program_paths = ("@anthropic-ai/claude-code/cli.js", "/claude/versions/")
    tested = "2.1.358"
    transcript_tells_state = True
    steps: ClassVar = SHARED_STEPS | {
        "PostToolUseFailure": Step.TOOL_END,
        "StopFailure": Step.FAILURE,
        "Notification": Step.NOTHING,
    }
    fields: ClassVar = {"turn": "prompt_id"}

    def reduce(self, payload: Payload, event: str = "") -> Hook | None:
        if "cursor_version" in payload:
            return cursor.CONNECTOR.reduce(payload)
        return None if _is_from_copilot(payload) else super().reduce(payload, event)

    def step(self, name: str, payload: Payload) -> Step | None:
        # A background shell, such as a server, may never end, so the turn does not wait for it.
        tasks = [t for t in items(payload.get("background_tasks")) if at(t, "type") != "shell"]
        if name == "Stop" and any(at(task, "status") == "running" for task in tasks):
            return Step.PAUSE
        if name == "Notification" and payload.get("notification_type") in _DIALOG_NOTICES:
            return Step.REMINDER
        if name == "SubagentStop" and payload.get("agent_type") == "":
            # An internal helper, such as the one that compacts, which sent no SubagentStart.
            return None
        if name == "SessionStart" and _is_spare(payload):
            return None
        if name == "Interrupt":  # Only the mod sends this event, so it is not in `steps`.
            return Step.INTERRUPT
        return Step.NOTHING if name == STATUS_LINE else super().step(name, payload)

    def usage(self, payload: Payload) -> Usage | None:
        usage = Usage(
            percent(at(payload, "context_window", "used_percentage")),
            percent(at(payload, "rate_limits", "five_hour", "used_percentage")),
            percent(at(payload, "rate_limits", "seven_day", "used_percentage")),
            resets_of(
                at(payload, "rate_limits", "five_hour"), at(payload, "rate_limits", "seven_day")
            ),
        )
        return None if usage == Usage() else usage

    def hides_dialog(self, hook: Hook) -> bool:
        return bool(hook.subagent)

    def shows_dialog(self, hook: Hook) -> bool:
        from petbridge.connectors.vendors.claude_code.running import has_terminal

        return not hook.subagent and has_terminal(hook.session_id, hook.transcript)

    def answerable(self, hook: Hook) -> bool:
        return hook.step is Step.PERMISSION or (hook.step is Step.QUESTION and not hook.subagent)

    def channel_opens(self, hook: Hook) -> bool:
        return not (hook.subagent and hook.tool in _UNTRACKED)

    def content(self, payload: Payload) -> Content:
        tool, given = payload.get("tool_name"), payload.get("tool_input")
        if tool == "AskUserQuestion":
            return Content(questions=tuple(map(question_of, items(at(given, "questions")))))
        detail = words(at(given, "plan")) if tool == "ExitPlanMode" else self.detail(payload)
        # Claude Code's shell stays in the folder of the last `cd`, which each payload names.
        return Content(detail, cwd=text(payload.get("cwd"), MAX_PATH))

    def reply_to(self, question: Payload, answer: Answer) -> Reply:
        """Mirrors `decisionOf` in the mod. An allow without `updatedInput` leaves the dialog up."""
        reply = self.decision(answer.verdict, answer.reason)
        if answer.verdict == "allow":
            asked = zip(items(question.get("questions")), answer.choices, strict=False)
            answers = {str(at(one, "question")): ", ".join(chosen) for one, chosen in asked}
            given = question | ({"answers": answers} if answers else {})
            reply["hookSpecificOutput"]["decision"]["updatedInput"] = given
        return reply

    def channels(self) -> "Sequence[ChannelKind]":
        from petbridge.connectors.vendors.claude_code.channels import InboxSocket, Mod

        return Mod(), InboxSocket()

    def launch(self, wish: "LaunchRequest") -> "Plan | None":
        from petbridge.connectors.vendors.claude_code.launch import plan

        # Only hooks identify the conversation, so the mod is of no use without them.
        has_hooks = Feature.HOOKS in wish.connect or wish.setup.script.exists()
        has_mod = (self.folder() / _MOD_FOLDER / "hooks/mod.js").exists()
        return plan(wish, self.parts(wish.setup), lacks_mod=has_hooks and not has_mod)

    def paste_objection(self, text: str) -> str:
        if len(text) < _PASTE_CHARACTERS and text.count("\n") < _PASTE_LINES:
            return ""
        return "Claude Code takes a long paste for an attachment"

    def predecessor(self, hook: Hook) -> str:
        from petbridge.connectors.vendors.claude_code.running import parked_in

        return parked_in(hook.session_id, hook.transcript)

    def own_conversation(self, meta: Payload, environment: Mapping[str, str]) -> str:
        return environment.get("CLAUDE_CODE_SESSION_ID", "")

    def is_shared(self, arguments: Sequence[str]) -> bool:
        """Background conversations have the environment of the launch that started their daemon."""
        return bool({"daemon", "--bg-pty-host", "--bg-spare"}.intersection(arguments[:1]))

    def shares(self, parents_arguments: Sequence[str]) -> bool:
        """With no spare ready, the daemon starts a process that only its parent identifies."""
        return "--bg-pty-host" in parents_arguments[:1]

    def reduce_record(self, record: Payload) -> Hook | None:
        return progress.reduce_record(record)

    def status_file(self, transcript: str, pid: int) -> str:
        return progress.status_file(transcript, pid)

    def status(self, content: Payload) -> tuple[str, State | None]:
        word = text(content.get("status"), 20)
        return word, progress.STATUSES.get(word)

    def history(self, conversation: str, transcript: str = "") -> "History":
        from petbridge.connectors.vendors.claude_code.history import Transcript

        return Transcript(self.folder(), conversation, transcript)

    def archive(self) -> "Archive":
        from petbridge.connectors.vendors.claude_code.history import archive

        return archive(self.folder())

    def command_line(self) -> "CommandLine":
        from petbridge.connectors.vendors.claude_code.arguments import COMMAND_LINE

        return COMMAND_LINE

    def last_arguments(
        self, arguments: tuple[str, ...], history: "History | None", mode: str
    ) -> tuple[str, ...]:
        from petbridge.connectors.vendors.claude_code import modes

        return modes.last_arguments(arguments, history.file() if history else "", mode)

    def freedom(self, arguments: Sequence[str], history: "History | None") -> Freedom:
        from petbridge.connectors.vendors.claude_code import modes

        return modes.freedom(arguments)

    def arguments_for(self, freedom: Freedom) -> tuple[str, ...]:
        """Never bypass mode, which would ask for the user's consent."""
        modes = {Freedom.PLANS: "plan", Freedom.ASKS: "default"}
        return "--permission-mode", modes.get(freedom, "acceptEdits")

    def profile(self) -> Profile:
        from petbridge.connectors.vendors.claude_code import screen

        return screen.profile(self.folder())

    def worker(self) -> "WorkerKind":
        from petbridge.connectors.vendors.claude_code.worker import KIND

        return KIND

    def folder(self) -> Path:
        return path_from("CLAUDE_CONFIG_DIR", ".claude")

    def parts(self, setup: Setup) -> list[Part]:
        folder = setup.within(".claude", self.folder())
        # In a repository, use only the files that are not shared: the entries hold this user's
        # paths.
        settings = Document(folder / ("settings.local.json" if setup.project else "settings.json"))
        account = Document(path_from("CLAUDE_CONFIG_DIR", "") / ".claude.json")
        scope = ["projects", str(setup.project)] if setup.project else []
        line = setup.command(self.name, STATUS_LINE)
        return [
            *self.hooks(settings, setup),
            OffSwitch(settings, ["disableAllHooks"], True),
            *servers(account, [*scope, "mcpServers"], setup.server(), setup.server("--tasks")),
            Item(settings, ["permissions", "allow"], "mcp__petbridge", feature=Feature.MCP),
            StatusLine(settings, ["statusLine"], line, feature=Feature.STATUS_LINE),
            *skills(folder / "skills"),
            *([] if setup.project else plugin(self.name, folder / _MOD_FOLDER, setup)),
        ]


def _is_spare(payload: Payload) -> bool:
    """Whether this is the daemon's hidden spare conversation, unlisted until its first prompt."""
    return payload.get("source") == "startup" and payload.get("agent_type") == "claude"


def _is_from_copilot(payload: Payload) -> bool:
    """Copilot CLI runs a repository's Claude Code hooks too, and has a connector of its own."""
    transcript = text(payload.get("transcript_path"), MAX_PATH)
    return "timestamp" in payload and (not transcript or transcript.endswith("/events.jsonl"))


CONNECTOR = ClaudeCode()
