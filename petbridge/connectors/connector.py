"""What a vendor's file must say, and what it gets for free."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from ding.profiles import Profile
from petbridge.connectors.capabilities import Capability
from petbridge.connectors.install.parts import Part
from petbridge.connectors.install.setup import Setup
from petbridge.connectors.payload import MAX_PATH, Payload, at, digest, spell_out, text
from petbridge.core.agents import State, Usage
from petbridge.core.causes import cause_of
from petbridge.core.hooks import Hook, Step
from petbridge.core.requests import Answer, Content, Verdict

if TYPE_CHECKING:
    from petbridge.connectors.arguments import CommandLine
    from petbridge.connectors.channel import ChannelKind
    from petbridge.connectors.history import History
    from petbridge.connectors.launching import Plan, Wish
    from petbridge.connectors.workers.driver import WorkerKind

Reply = dict[str, Any]

# Seconds. Codex's trust covers these numbers, so they can never change.
HOOK_TIMEOUT = 10
PERMISSION_TIMEOUT = 3600

# A subagent's turn is only a stretch of work in its parent's.
_IN_A_SUBAGENT = {
    Step.START: Step.NOTHING,
    Step.PROMPT: Step.TOOL,
    Step.COMPACT: Step.NOTHING,
    Step.COMPACT_END: Step.NOTHING,
    **dict.fromkeys(
        (Step.PAUSE, Step.STOP, Step.FAILURE, Step.INTERRUPT, Step.CLEAR, Step.END), Step.TOOL_END
    ),
}


class Connector:
    name: ClassVar[str]
    title: ClassVar[str]
    # Other names that people use for it.
    aliases: ClassVar[tuple[str, ...]] = ()
    # What its program is called on PATH, and pieces of the paths that it also runs from.
    programs: ClassVar[tuple[str, ...]] = ()
    program_paths: ClassVar[tuple[str, ...]] = ()
    # Variables that it sets for the commands it runs, and that a person's own shell never has.
    marks: ClassVar[tuple[str, ...]] = ()
    # Variables that move its files. A hub that runs as a service is given them too.
    folder_variables: ClassVar[tuple[str, ...]] = ()
    # The version that was run for real, if any was.
    tested: ClassVar[str] = ""
    # What petbridge cannot do with it, and why, as a sentence. The tests prove all the rest.
    lacks: ClassVar[Mapping[Capability, str]] = {}
    # Whether it can be installed for one repository.
    per_project: ClassVar[bool] = True
    # What the user must do after `agent add`.
    next_step: ClassVar[str] = "Restart it to load the change."

    # The events to listen for, and what each means unless `step` knows better.
    steps: ClassVar[Mapping[str, Step]] = {}
    # Whether `Step.START` waits for the first prompt, so that a turn always follows it.
    starts_with_a_prompt: ClassVar[bool] = False
    # The question above the menu that its terminal shows once a turn has ended with a plan.
    plan_menu: ClassVar[str | None] = None
    # Whether its transcript is JSON lines that `reduce_record` reads.
    transcript_tells_state: ClassVar[bool] = False
    # The payload's name for a field of `Hook`, where that is not the usual one.
    fields: ClassVar[Mapping[str, str]] = {}

    def reduce(self, payload: Payload, event: str = "") -> Hook | None:
        """None where it says nothing. `event` is the name in the hook's arguments. No I/O."""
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
        """The same when a call is asked about and when it ends; its description may differ."""
        return digest(tool, at(arguments, "command") or arguments) if tool else ""

    def usage(self, payload: Payload) -> Usage | None:
        return None

    # A reply is JSON for the hook's stdout. None, and no decision, are no output at all.

    def decision(self, verdict: Verdict, reason: str = "") -> Reply | None:
        return None

    def reply_to(self, question: Payload, answer: Answer) -> Reply | None:
        """At `Step.QUESTION`, if that is `answerable`. `question` is the tool's input."""
        return None

    def context(self, words: str) -> Reply | None:
        """At `Step.START`: words for the model."""
        return None

    def carry_on(self, words: str) -> Reply | None:
        """At `Step.STOP`: go on, with these words."""
        return None

    def answerable(self, hook: Hook) -> bool:
        """Whether to hold this hook for a person's answer. May read a file."""
        return hook.step is Step.PERMISSION and self.decision("allow") is not None

    def hides_dialog(self, hook: Hook) -> bool:
        """Whether the agent's own dialog waits for this hook to return."""
        return True

    def shows_dialog(self, hook: Hook) -> bool:
        """Whether its own dialog is surely up while this hook is held. May read files."""
        return False

    def channel_opens(self, hook: Hook) -> bool:
        """Whether a channel that can answer tells of this request itself."""
        return True

    def detail(self, payload: Payload) -> str:
        """All that a permission request asks for. Not yet safe for a terminal."""
        return spell_out(payload.get("tool_input", {}))

    def content(self, payload: Payload) -> Content:
        """All that a request asks, from the payload that its hook or channel brought."""
        return Content(self.detail(payload))

    def aside(self, hook: Hook, *, by_companion: bool) -> Hook | None:
        """The hook as its main conversation should hear it, if at all. May read a file."""
        return hook

    def channels(self) -> "Sequence[ChannelKind]":
        """Its own ways into a running agent, best first. Import them here: hooks need none."""
        return ()

    def reduce_record(self, record: Payload) -> Hook | None:
        """What a line of its transcript says about its state, if `transcript_tells_state`."""
        return None

    def status_file(self, transcript: str, pid: int) -> str:
        """A small JSON file in which the running program keeps its state. Empty if it has none."""
        return ""

    def status(self, content: Payload) -> tuple[str, State | None]:
        """That file's word for the state, and what the word means if it is a known one."""
        return "", None

    def history(self, conversation: str, transcript: str = "") -> "History | None":
        """A conversation's content. `transcript` is the path that its hooks gave, if any did."""
        return None

    def command_line(self) -> "CommandLine | None":
        """How to take the prompt out of a launch's arguments, and how to resume."""
        return None

    def profile(self) -> Profile | None:
        """How a session reads its screen and types into it. May read the user's key map."""
        return None

    def launch(self, wish: "Wish") -> "Plan | None":
        """What a session should run for the user's command. None runs it as it is. May block."""
        return None

    def paste_objection(self, text: str) -> str:
        """Why a prompt would not reach its model unchanged if it were pasted, if so."""
        return ""

    def predecessor(self, hook: Hook) -> str:
        """At `Step.START`: the conversation that has moved to this new id. May read files."""
        return ""

    def own_conversation(self, meta: Payload, environment: Mapping[str, str]) -> str:
        """The conversation of an MCP call, by its `_meta` or the server's variables."""
        return ""

    def is_shared(self, arguments: Sequence[str]) -> bool:
        """Whether its program, so started, serves many agents with one environment."""
        return False

    def shares(self, parents_arguments: Sequence[str]) -> bool:
        """Whether its program, under such a parent, has a shared daemon's environment."""
        return False

    def worker(self) -> "WorkerKind | None":
        """How its program does a task, if it can. It must ask before it runs a command."""
        return None

    def folder(self) -> Path | None:
        """Where it keeps the user's settings. None if there is nothing to install."""
        return None

    def parts(self, setup: Setup) -> list[Part]:
        """What to install."""
        return []

    def obstacle(self) -> str:
        """Why installing would do harm here, and what to do about it."""
        return ""

    def warnings(self, setup: Setup) -> list[str]:
        """What else in the user's files would keep the hooks from running."""
        return []

    def trusts(self, setup: Setup) -> bool | None:
        """Whether the user has trusted the installed hooks. None if it never asks."""
        return None
