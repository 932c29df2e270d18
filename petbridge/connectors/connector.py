"""The base class of connectors: what each vendor defines, and the defaults."""

from collections.abc import Mapping, Sequence
from enum import IntEnum, auto
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from ding.terminal.profiles import Profile
from petbridge.connectors.capabilities import Capability
from petbridge.connectors.install.parts import Part
from petbridge.connectors.install.setup import Setup
from petbridge.connectors.payload import MAX_PATH, Payload, at, digest, spell_out, text
from petbridge.core.agents import State, Usage
from petbridge.core.causes import cause_of
from petbridge.core.hooks import Hook, Step
from petbridge.core.requests import Answer, Content, Verdict

if TYPE_CHECKING:
    from petbridge.connectors.archives import Archive
    from petbridge.connectors.arguments import CommandLine
    from petbridge.connectors.channel import ChannelKind
    from petbridge.connectors.history import History
    from petbridge.connectors.launching import LaunchRequest, Plan
    from petbridge.connectors.workers.driver import WorkerKind

Reply = dict[str, Any]

# Seconds. Never change these: they are in the hash by which Codex remembers a trusted hook.
HOOK_TIMEOUT = 10
PERMISSION_TIMEOUT = 3600

# Maps a subagent's steps to its parent's, for which the subagent's turn is just a tool call.
_IN_A_SUBAGENT = {
    Step.START: Step.NOTHING,
    Step.PROMPT: Step.TOOL,
    Step.COMPACT: Step.NOTHING,
    Step.COMPACT_END: Step.NOTHING,
    **dict.fromkeys(
        (Step.PAUSE, Step.STOP, Step.FAILURE, Step.INTERRUPT, Step.CLEAR, Step.END), Step.TOOL_END
    ),
}


class Freedom(IntEnum):
    """What an agent may do without asking."""

    PLANS = auto()
    ASKS = auto()
    EDITS = auto()
    # The agent edits its folder, and runs commands in a sandbox.
    SANDBOXED = auto()
    ALL = auto()


class Connector:
    name: ClassVar[str]
    title: ClassVar[str]
    # Other names that people use for the program.
    aliases: ClassVar[tuple[str, ...]] = ()
    # The program's names on PATH, and substrings of other paths that it runs from.
    programs: ClassVar[tuple[str, ...]] = ()
    program_paths: ClassVar[tuple[str, ...]] = ()
    # Environment variables that the agent sets for its commands, and a person's shell never has.
    marks: ClassVar[tuple[str, ...]] = ()
    # Variables that relocate the program's files. A hub that runs as a service is given them too.
    folder_variables: ClassVar[tuple[str, ...]] = ()
    # Variables that choose the API endpoint that receives the conversation.
    endpoint_variables: ClassVar[tuple[str, ...]] = ()
    # The version of the real program that was tested, if any.
    tested: ClassVar[str] = ""
    # The capabilities that are missing, each with a sentence on why. Tests prove all the others.
    lacks: ClassVar[Mapping[Capability, str]] = {}
    # Whether the connector can be installed for one repository.
    per_project: ClassVar[bool] = True
    # What the user must do after `agent add`.
    next_step: ClassVar[str] = "Restart it to load the change."

    # The hook events to listen for, and the step that each means unless `step` overrides it.
    steps: ClassVar[Mapping[str, Step]] = {}
    # Whether `Step.START` waits for the first prompt, so that a turn always follows it.
    starts_with_a_prompt: ClassVar[bool] = False
    # Whether typed text that starts with a path, such as /a/b, is not taken for a slash command.
    types_paths_as_text: ClassVar[bool] = False
    # Whether a shell command keeps running after Esc interrupts the turn.
    esc_leaves_commands: ClassVar[bool] = False
    # How typed text names an image's path, so that the program gives the model the image.
    typed_image = "{}"
    # Seconds after a usage limit resets within which the agent continues by itself. 0 if never.
    continues_within: ClassVar[float] = 0
    # The question above the menu that the program shows once a turn has ended with a plan.
    plan_menu: ClassVar[str | None] = None
    # Whether the transcript is JSON lines from which `reduce_record` can read the state.
    transcript_tells_state: ClassVar[bool] = False
    # The payload's name for a field of `Hook`, where that is not the usual one.
    fields: ClassVar[Mapping[str, str]] = {}

    def reduce(self, payload: Payload, event: str = "") -> Hook | None:
        """Converts a hook's payload to a `Hook`, or None if the event is ignored. No I/O.

        `event` is the event's name, if the hook's command line gave one.
        """
        name = text(event or payload.get("hook_event_name"))
        step = self.step(name, payload)
        if step is None:
            return None

        def field(ours: str, usual: str) -> Any:
            return payload.get(self.fields.get(ours, usual))

        subagent = text(field("subagent", "agent_id"))
        tool = text(field("tool", "tool_name"))
        return Hook(
            source=self.name,
            name=name,
            step=_IN_A_SUBAGENT.get(step, step) if subagent else step,
            session_id=text(field("session_id", "session_id")),
            turn=text(field("turn", "turn_id")),
            subagent=subagent,
            workspace=text(field("workspace", "cwd"), MAX_PATH),
            tool=tool,
            request=self.request(tool, field("request", "tool_input")),
            cause=cause_of(payload.get("error")) if step is Step.FAILURE else "",
            transcript=text(field("transcript", "transcript_path"), MAX_PATH),
            continued=payload.get("stop_hook_active") is True,
            usage=self.usage(payload),
        )

    def step(self, name: str, payload: Payload) -> Step | None:
        return self.steps.get(name)

    def request(self, tool: str, arguments: object) -> str:
        """Returns a key that matches a tool call's permission request to the call's end.

        Where the input has a command, only that is hashed, since the description may differ.
        """
        return digest(tool, at(arguments, "command") or arguments) if tool else ""

    def usage(self, payload: Payload) -> Usage | None:
        return None

    # These methods return JSON for the hook's stdout. With None, or with no decision to give, the
    # hook prints nothing.

    def decision(self, verdict: Verdict, reason: str = "") -> Reply | None:
        return None

    def reply_to(self, question: Payload, answer: Answer) -> Reply | None:
        """The reply that answers an `answerable` `Step.QUESTION`. `question` is the tool input."""
        return None

    def context(self, words: str) -> Reply | None:
        """The reply to `Step.START` that adds `words` to the model's context."""
        return None

    def prompt_context(self, words: str) -> Reply | None:
        """The reply to `Step.PROMPT` that gives the model `words` beside the prompt."""
        return None

    def continue_reply(self, words: str) -> Reply | None:
        """The reply to `Step.STOP` that makes the agent continue its turn with `words`."""
        return None

    def answerable(self, hook: Hook) -> bool:
        """Whether to hold this hook for a person's answer. May read a file."""
        return hook.step is Step.PERMISSION and self.decision("allow") is not None

    def hides_dialog(self, hook: Hook) -> bool:
        """Whether the agent's own dialog waits for this hook to return."""
        return True

    def shows_dialog(self, hook: Hook) -> bool:
        """Whether the agent's dialog is surely showing while this hook is held. May read files."""
        return False

    def channel_opens(self, hook: Hook) -> bool:
        """Whether a channel that can answer opens this request itself, so the hook need not."""
        return True

    def detail(self, payload: Payload) -> str:
        """The full text of what a permission request asks for. Not escaped for a terminal."""
        return spell_out(payload.get("tool_input", {}))

    def content(self, payload: Payload) -> Content:
        """The full content of a request, from the payload of its hook or channel."""
        return Content(self.detail(payload))

    def aside(self, hook: Hook, *, by_companion: bool) -> Hook | None:
        """Reassigns a side chat's hook to the main conversation. None drops it. May read a file."""
        return hook

    def channels(self) -> "Sequence[ChannelKind]":
        """The vendor's channels, best first. Import them in this method: hooks need none."""
        return ()

    def reduce_record(self, record: Payload) -> Hook | None:
        """Converts a transcript line to a `Hook` or None. Used if `transcript_tells_state`."""
        return None

    def status_file(self, transcript: str, pid: int) -> str:
        """The path of a small JSON file in which the running program keeps its state, or ""."""
        return ""

    def status(self, content: Payload) -> tuple[str, State | None]:
        """Returns the status string in `status_file`, and the state that it means, if known."""
        return "", None

    def history(self, conversation: str, transcript: str = "") -> "History | None":
        """A conversation's content. `transcript` is the path that its hooks gave, if any did."""
        return None

    def archive(self) -> "Archive | None":
        """All the conversations of the account that the environment names."""
        return None

    def command_line(self) -> "CommandLine | None":
        """How to take the prompt out of a launch's arguments, and how to resume."""
        return None

    def last_arguments(
        self, arguments: tuple[str, ...], history: "History | None", mode: str
    ) -> tuple[str, ...]:
        """Updates a launch's flags to the permission mode and model last in use. Blocking."""
        line = self.command_line()
        return line.in_mode(arguments, mode) if line else arguments

    def copy_arguments(
        self, arguments: tuple[str, ...], history: "History | None"
    ) -> tuple[str, ...]:
        """Adds to `last_arguments` what a resume restores by itself and a fork does not. Blocks."""
        return arguments

    def freedom(self, arguments: Sequence[str], history: "History | None") -> Freedom:
        """What the agent may do unasked, given `last_arguments`. Errs low if unsure. Blocking."""
        return Freedom.ASKS

    def arguments_for(self, freedom: Freedom) -> tuple[str, ...] | None:
        """Flags that limit the agent to at most `freedom`. None if the program has none."""
        return () if freedom is Freedom.ALL else None

    def profile(self) -> Profile | None:
        """How a session reads the program's screen and types into it. May read the key map."""
        return None

    def launch(self, wish: "LaunchRequest") -> "Plan | None":
        """What a session should run for the user's command. None keeps it unchanged. May block."""
        return None

    def paste_objection(self, text: str) -> str:
        """Returns why pasting `text` would not get it to the model unchanged, or "" if it would."""
        return ""

    def predecessor(self, hook: Hook) -> str:
        """At `Step.START`, the conversation's previous id if its id has changed. May read files."""
        return ""

    def own_conversation(self, meta: Payload, environment: Mapping[str, str]) -> str:
        """The id of the conversation behind an MCP call, from `_meta` or the server's variables."""
        return ""

    def is_shared(self, arguments: Sequence[str]) -> bool:
        """Whether a process with these arguments serves many agents with one environment."""
        return False

    def shares(self, parents_arguments: Sequence[str]) -> bool:
        """Whether a process whose parent has these arguments has a shared daemon's environment."""
        return False

    def worker(self) -> "WorkerKind | None":
        """How to run the program as a task's worker, or None. It must ask before each command."""
        return None

    def folder(self) -> Path | None:
        """The program's folder of user settings. None if there is nothing to install."""
        return None

    def parts(self, setup: Setup) -> list[Part]:
        """What to install."""
        return []

    def obstacle(self) -> str:
        """Returns why installing would do harm here and what to do about it, or "" if safe."""
        return ""

    def warnings(self, setup: Setup) -> list[str]:
        """What else in the user's files would keep the hooks from running."""
        return []

    def trusts(self, setup: Setup) -> bool | None:
        """Whether the user has trusted the installed hooks. None if the program never asks."""
        return None
