"""What an agent waits for from a person, and how such a request moves from open to closed."""

import hashlib
from collections.abc import Sequence
from enum import Enum, StrEnum, auto
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from petbridge.core.hooks import Hook, Step

Verdict = Literal["allow", "deny"]

# People type an id, so it has no letters that look alike.
_ID_LETTERS = "23456789abcdefghjkmnpqrstuvwxyz"
_ID_LENGTH = 8
# The prefix of `call` for a request that a channel opened. The rest is a digest of the vendor's id.
CHANNEL_CALL = "channel:"


class Kind(StrEnum):
    PERMISSION = "permission"
    QUESTION = "question"
    PLAN = "plan"
    # A dialog that was seen only on the agent's terminal.
    MENU = "menu"


class Phase(StrEnum):
    # Asked, but the agent may go on by itself, as when its automatic reviewer decides.
    OPEN = "open"
    # The agent is blocked on the request. Entering this phase raises the notification.
    WAITING = "waiting"
    # An answer is on its way to the agent, so no other is accepted.
    ANSWERED = "answered"


class Move(Enum):
    AGENT_WAITS = auto()
    AGENT_WORKS = auto()
    ANSWER = auto()
    # The answer did not reach the agent.
    ANSWER_LOST = auto()


OPEN, WAITING, ANSWERED = Phase

# The phase after a move, by the phase before it. None where the move is refused. A request closes
# from any phase, when its agent's witnesses or its worker no longer name it.
# fmt: off
_BEFORE =             (OPEN,     WAITING,  ANSWERED)
TRANSITIONS = {
    Move.AGENT_WAITS: (WAITING,  WAITING,  ANSWERED),
    Move.AGENT_WORKS: (OPEN,     OPEN,     ANSWERED),
    Move.ANSWER:      (ANSWERED, ANSWERED, None),
    Move.ANSWER_LOST: (None,     None,     OPEN),
}
# fmt: on


class Request(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Omits the text of what is asked, so it may be stored and shown anywhere. See `Content`."""

    # The subject: all that a hook says about the request. A reminder hook leaves these unset.
    kind: Kind = Kind.PERMISSION
    subagent: str = ""
    # A digest of the tool call, as in `Hook.request`.
    call: str = field(default="", name="request")
    tool: str = ""

    # Set when the request opens, and unchanged by a restart. An id is never used twice.
    id: str = ""
    time: str = ""
    # Set once keys can answer it: which dialog the screen showed, and the kind to list it as.
    dialog: str = ""
    offered: Kind | None = None

    # Set on publishing: the asking agent's key, name and source, and the request's status.
    agent: str = ""
    name: str = ""
    source: str = ""
    phase: Phase = OPEN
    answerable: bool = False

    @classmethod
    def of(cls, hook: Hook) -> "Request":
        asks = Kind.PLAN if hook.plan else Kind.QUESTION
        kind = asks if hook.step is Step.QUESTION else Kind.PERMISSION
        return cls(kind=kind, subagent=hook.subagent, call=hook.request, tool=hook.tool)

    @property
    def subject(self) -> "Request":
        return Request(kind=self.kind, subagent=self.subagent, call=self.call, tool=self.tool)

    @property
    def by_channel(self) -> bool:
        return self.call.startswith(CHANNEL_CALL)

    @property
    def listed_kind(self) -> Kind:
        """The kind shown to a person, which decides what answers the request accepts."""
        return self.offered or self.kind

    @property
    def is_approval(self) -> bool:
        """Whether `/approvals`, a device and a push's buttons offer it."""
        return self.listed_kind is Kind.PERMISSION and self.answerable

    def after(self, move: Move) -> "Request | None":
        phase = TRANSITIONS[move][_BEFORE.index(self.phase)]
        return replace(self, phase=phase) if phase else None

    def summary(self, name: str) -> str:
        """A fixed phrase about the agent `name`. Empty if nothing is known of the request."""
        if self.kind in (Kind.QUESTION, Kind.PLAN):
            return f"{name} has a question"
        return f"{name} asks to use {self.tool}" if self.tool else ""


# Placeholders for a dialog whose subject is unknown: from a reminder hook, and from the terminal.
REMINDED = Request()
ON_SCREEN = Request(kind=Kind.MENU)


class Question(Struct, frozen=True, rename="camel"):
    text: str
    # The options' labels.
    options: tuple[str, ...] = ()
    multiple: bool = False
    # One for each option, or none at all.
    descriptions: tuple[str, ...] = ()
    # Whether an answer other than the options is accepted.
    free_text: bool = True


class Content(Struct, frozen=True):
    """What is asked. It is for the operator alone, and is never stored."""

    detail: str = ""
    questions: tuple[Question, ...] = ()
    # The folder that a command would run in, where the request names one.
    cwd: str = ""


class Answer(Struct, frozen=True):
    """A person's answer. `allow` with `choices` answers questions or a menu."""

    verdict: Verdict
    surface: str
    reason: str = ""
    # For each question, the labels that were chosen or the text that was typed.
    choices: tuple[tuple[str, ...], ...] = ()


class Decided(Struct, frozen=True):
    """The lasting record of an answer. It never holds what was asked."""

    id: str
    time: str
    name: str
    source: str
    tool: str
    verdict: Verdict
    surface: str


def request_id(seed: bytes) -> str:
    return "".join(_ID_LETTERS[n % 31] for n in hashlib.sha256(seed).digest()[:_ID_LENGTH])


def identify(
    subjects: Sequence[Request], known: Sequence[Request], *, moved: bool, seed: str, time: str
) -> tuple[Request, ...]:
    """Give each subject the id and time that it has in `known`, or new ones made from `seed`.

    A dialog is often seen before a hook says what it is about. The two count as one request, unless
    the agent has `moved` to another moment meanwhile or the dialog is already answerable by keys.
    """
    vague = [old for old in known if old.subject in (REMINDED, ON_SCREEN)]
    same = {old.subject: old for old in known if not (moved and old.subject == ON_SCREEN)}
    spare = (
        [] if moved else [old for old in vague if old.subject not in subjects and not old.dialog]
    )
    requests = []
    for place, subject in enumerate(subjects):
        if old := same.get(subject) or (spare.pop() if spare else None):
            requests.append(
                old if old.subject == subject else replace(subject, id=old.id, time=old.time)
            )
        else:
            requests.append(replace(subject, id=request_id(f"{seed} {place}".encode()), time=time))
    return tuple(requests)
