"""The Turn record, and its stages. It holds no prompt and no reply.

A turn that petbridge sends is queued, sent, and taken once its channel gives a receipt. It is
running only when the agent's witnesses show it. A turn that a person types begins as running.
"""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import astuple, replace

from petbridge.core.agents import Changes


class Stage(StrEnum):
    QUEUED = "queued"
    # Handed to a channel, with no receipt yet.
    SENT = "sent"
    TAKEN = "taken"
    RUNNING = "running"
    DONE = "done"
    ERROR = "error"
    INTERRUPTED = "interrupted"
    # The agent went idle, and nothing says how the turn ended.
    UNKNOWN = "unknown"
    WITHDRAWN = "withdrawn"


UNDELIVERED = (Stage.QUEUED, Stage.SENT)
ENDED = (Stage.DONE, Stage.ERROR, Stage.INTERRUPTED, Stage.UNKNOWN)

# Each stage, and those that can follow it. Later evidence may correct an outcome, and a prompt is
# queued again if its agent exited before the prompt reached the conversation.
TRANSITIONS = {
    Stage.QUEUED: {Stage.SENT, Stage.WITHDRAWN},
    Stage.SENT: {Stage.QUEUED, Stage.TAKEN, Stage.RUNNING, Stage.WITHDRAWN, *ENDED},
    Stage.TAKEN: {Stage.RUNNING, *ENDED},
    Stage.RUNNING: {*ENDED},
    **{stage: {*ENDED, Stage.QUEUED} for stage in ENDED},
    Stage.UNKNOWN: {*ENDED, Stage.QUEUED, Stage.RUNNING},
    Stage.WITHDRAWN: set(),
}


# How a probe's id begins.
PROBE = "probe-"


class Origin(StrEnum):
    # Begun at the agent's own keyboard, or by the agent itself.
    TYPED = "typed"
    PROMPT = "prompt"
    # A notice that mail has arrived.
    NOTICE = "notice"
    # petbridge's own prompt to go on after a usage limit.
    CONTINUE = "continue"
    # An attempt of a task. Its worker runs it, so it is never delivered. See tasks/turns.py.
    TASK = "task"


class Tokens(Struct, frozen=True, omit_defaults=True, rename="camel"):
    # Excludes tokens read from the cache or written to it.
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


def added(counts: Iterable[tuple[str, Tokens]]) -> dict[str, Tokens]:
    """The sum for each key."""
    sums: dict[str, Tokens] = {}
    for key, tokens in counts:
        both = zip(astuple(sums.get(key, Tokens())), astuple(tokens), strict=True)
        sums[key] = Tokens(*map(sum, both))
    return sums


class Checkpoint(Struct, frozen=True, omit_defaults=True):
    """Objects in the private repository of work/checkpoints.py."""

    tree: str
    # A blob that lists the files whose permissions git cannot express.
    modes: str = ""


class Turn(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A stored format: add fields with defaults, and rename none."""

    id: str
    # The agent's id, and what it was called at the time.
    agent: str
    name: str = ""
    # The linked host that the agent is on. Such a turn is here only until that host has taken it,
    # and its `after` is a name there.
    host: str = ""
    origin: Origin
    # When the turn was accepted.
    at: float
    stage: Stage = Stage.QUEUED
    # An urgent turn goes ahead of those queued before it.
    is_urgent: bool = False

    # What the turn waits for: the id of an agent or a task that must succeed first, and a time.
    after: str = ""
    not_before: float = 0
    # How many times the project's check may still run before this turn counts as failed.
    checks_left: int = 0
    # The id of the follow-up turn, queued because this one failed its check or hit a limit.
    sequel: str = ""

    # The paths of the attachments that can be sent to the agent as images.
    images: tuple[str, ...] = ()

    # The latest delivery attempt: its id, and the channel that it used.
    attempt: str = ""
    channel: str = ""

    # Counts from 1 for each agent. 0 until the turn has begun.
    number: int = 0
    began: float = 0
    ended: float = 0
    # When its wait for background work was last over. Its final reply comes after that.
    resumed: float = 0
    # Where its content is: the vendor, the conversation, its file, and the vendor's id of the turn.
    source: str = ""
    conversation: str = ""
    transcript: str = ""
    vendor_id: str = ""
    folder: str = ""
    # Why the turn failed: one of the fixed phrases in `causes`, or else a linked host's refusal.
    cause: str = ""
    # When the usage limit that ended the turn resets, if the vendor said.
    resets: float = 0
    # The agent exited before it used a tool, so the prompt may not be in the conversation.
    may_be_lost: bool = False
    # Its agent came to rest with no result, so hooks that tell of this turn may still arrive.
    is_untold: bool = False
    # The transcript has been read to fill in what the witnesses did not report.
    is_settled: bool = False
    # A person has released the queued turns that this failure was holding.
    is_released: bool = False
    # By model.
    tokens: dict[str, Tokens] = {}
    # The id of the first response in `tokens`, by which `usage` avoids counting them twice.
    first_response: str = ""

    # The root of the turn's checkout, and checkpoints of it from before and after the turn.
    checkout: str = ""
    before: Checkpoint | None = None
    afterwards: Checkpoint | None = None
    changes: Changes | None = None
    # Why it has no checkpoints, and what a reader of its diff should know.
    no_checkpoint: str = ""
    remark: str = ""
    is_reviewed: bool = False
    # When the turn's changes were undone.
    undone: float = 0
    # What the agent is to be told as its next turn begins, such as that files were put back.
    news: str = ""

    @property
    def is_prompt(self) -> bool:
        """Whether the turn has a prompt text, which is sent with the user's authority."""
        return self.origin in (Origin.PROMPT, Origin.CONTINUE)

    @property
    def is_probe(self) -> bool:
        """Whether the turn only tests a usage limit, and so has no work to go on with."""
        return self.origin is Origin.CONTINUE and self.id.startswith(PROBE)

    @property
    def is_open(self) -> bool:
        """Whether anything is still to be done or found out."""
        if self.stage in ENDED:
            return not self.is_settled or self.awaits_check or self.needs_checkpoint
        return self.stage is not Stage.WITHDRAWN

    @property
    def may_go_on(self) -> bool:
        """An agent is idle for a moment between its background work's end and taking the result."""
        return self.stage is Stage.UNKNOWN and bool(self.resumed) and not self.is_settled

    @property
    def needs_checkpoint(self) -> bool:
        return bool(self.number and self.folder) and not (self.afterwards or self.no_checkpoint)

    @property
    def awaits_check(self) -> bool:
        return self.stage is Stage.DONE and self.checks_left > 0


# The fields that describe the request for a turn, as opposed to what became of it.
AS_ASKED = ("id", "name", "origin", "at", "is_urgent", "images")


def moved(turn: Turn, stage: Stage) -> Turn:
    if stage is not turn.stage and stage not in TRANSITIONS[turn.stage]:
        raise ValueError(f"A turn cannot go from {turn.stage} to {stage}.")
    return replace(turn, stage=stage)
