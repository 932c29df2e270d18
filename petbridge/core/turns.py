"""The Turn record, and how evidence moves it. It holds no prompt and no reply.

A turn that petbridge sends is queued, sent, and taken once its channel gives a receipt. It is
running only when the agent's witnesses show it. A turn that a person types begins as running.
"""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import astuple, replace

from petbridge.core import causes
from petbridge.core.agents import Changes, State
from petbridge.core.witnesses import BUSY, Case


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


def moved(turn: Turn, stage: Stage) -> Turn:
    if stage is not turn.stage and stage not in TRANSITIONS[turn.stage]:
        raise ValueError(f"A turn cannot go from {turn.stage} to {stage}.")
    return replace(turn, stage=stage)


class Sighting(NamedTuple):
    """An agent as its witnesses show it."""

    case: Case
    cause: str = ""
    has_used_a_tool: bool = False

    @property
    def vendor_id(self) -> str:
        return self.case.turn.id

    @property
    def is_at_work(self) -> bool:
        """Neither a dialog at start-up nor `/compact` is a turn."""
        case, hooks = self.case, self.case.turn
        if case.exit or case.winner is None or case.state not in BUSY or hooks.compacting:
            return False
        return case.state is State.WORKING or (hooks.phase is State.WORKING and not hooks.ended)

    @property
    def channel_state(self) -> State | None:
        return self.case.channel.state if self.case.channel else None

    @property
    def shown_outcome(self) -> Stage | None:
        return None if self.case.hides_outcome else _OUTCOMES.get(self.case.state)

    @property
    def told_outcome(self) -> Stage | None:
        """How the latest turn ended according to the hooks, or None if it has not ended."""
        hooks = self.case.turn
        return _OUTCOMES.get(hooks.phase, Stage.INTERRUPTED) if hooks.ended else None


_OUTCOMES: dict[State | None, Stage] = {State.DONE: Stage.DONE, State.ERROR: Stage.ERROR}


def follow(
    latest: Turn | None, next: Turn, before: Sighting, now: Sighting, at: float
) -> list[Turn]:
    """Returns the turns that change when an agent goes from `before` to `now`.

    `latest` is the last turn that began. `next` is the record to use if a new turn begins: a prompt
    that was taken, or else a new typed turn.
    """
    new_id = now.vendor_id if now.vendor_id != before.vendor_id else ""
    changed = []
    if latest and latest.stage is Stage.RUNNING:
        # A turn that waits for its background work goes on under a new id.
        if new_id and latest.vendor_id not in ("", new_id) and not before.case.turn.paused:
            changed.append(_ended(latest, _told_of(latest, before) or Stage.UNKNOWN, before, at))
        else:
            named = _at_rest(replace(latest, vendor_id=latest.vendor_id or new_id), now, at)
            if before.case.turn.paused and (new_id or named.stage is Stage.UNKNOWN):
                named = replace(named, resumed=at)
            return [named] if named != latest else []
    elif latest and latest.may_go_on and before.case.turn.paused and now.is_at_work:
        running = replace(moved(latest, Stage.RUNNING), ended=0, is_untold=False, resumed=at)
        return [replace(running, afterwards=None, changes=None)]
    elif latest and not now.is_at_work and (told := _told_of(latest, now)):
        is_correction = told is not before.told_outcome or now.cause != before.cause
        if is_correction and latest.stage is not Stage.DONE:
            return [replace(_ended(latest, told, now, latest.ended), is_settled=False)]
        if not _has_new_result(before, now):
            return []
    if not (now.is_at_work or _has_new_result(before, now)):
        return changed
    if latest and _is_late_word_of(latest, new_id, now):
        late = replace(latest, vendor_id=latest.vendor_id or new_id, is_settled=False)
        outcome = now.shown_outcome or Stage.UNKNOWN
        return [] if now.is_at_work else [_ended(late, outcome, now, latest.ended)]
    number = latest.number + 1 if latest else 1
    begun = replace(moved(next, Stage.RUNNING), number=number, began=at)
    return [*changed, _at_rest(replace(begun, vendor_id=new_id or next.vendor_id), now, at)]


def taking_over(latest: Turn | None, turn: Turn) -> list[Turn]:
    """Returns the turns to save for `turn`. If it follows a limit, it goes on with the cut turn."""
    if latest and latest.cause == causes.LIMIT and not latest.sequel and turn.id != latest.id:
        checks_left = turn.checks_left or latest.checks_left
        return [replace(latest, sequel=turn.id), replace(turn, checks_left=checks_left)]
    return [turn]


def cut_off(turn: Turn, last_seen: Sighting, at: float, *, crashed: bool) -> Turn:
    """Ends a turn that was taken or running when its agent exited."""
    if told := _told_of(turn, last_seen):
        return _ended(turn, told, last_seen, at)
    return replace(
        moved(turn, Stage.ERROR if crashed else Stage.INTERRUPTED),
        ended=at,
        cause=causes.CRASHED if crashed else causes.STOPPED,
        may_be_lost=turn.is_prompt and not last_seen.has_used_a_tool,
    )


def received(sent: Turn, vendor_id: str, typed_since: list[Turn]) -> tuple[Turn, Turn | None]:
    """Applies a receipt to a sent turn. Returns that turn, and the typed turn it replaces, if any.

    Witnesses often see a turn begin before its receipt arrives. They cannot tell what started it,
    so they record it as typed.
    """
    named = (turn for turn in typed_since if vendor_id and turn.vendor_id == vendor_id)
    unnamed = (turn for turn in typed_since if not (vendor_id and turn.vendor_id))
    if (seen := next(named, None) or next(unnamed, None)) is None:
        return replace(moved(sent, Stage.TAKEN), vendor_id=vendor_id), None
    asked = ("id", "name", "origin", "at", "images", "attempt", "channel")
    merged = replace(seen, **{name: getattr(sent, name) for name in asked})
    merged = replace(merged, checks_left=sent.checks_left or seen.checks_left)
    return replace(merged, vendor_id=vendor_id or seen.vendor_id, is_settled=False), seen


def is_no_turn(turn: Turn, seen: Sighting) -> bool:
    """Whether a program with hooks only looked busy, as while it loads or runs a slash command."""
    is_unexplained = turn.stage is Stage.UNKNOWN and not turn.vendor_id
    has_no_prompt_hook = seen.case.turn.phase is not State.WORKING or bool(seen.vendor_id)
    return (
        turn.origin is Origin.TYPED
        and is_unexplained
        and bool(seen.case.hooks)
        and has_no_prompt_hook
    )


def _is_late_word_of(latest: Turn, new_id: str, now: Sighting) -> bool:
    """Whether the work or the result that `now` shows is that of a turn which has ended.

    On a busy machine, hooks can trail a channel by a whole turn.
    """
    if not latest.is_untold or (new_id and latest.vendor_id not in ("", new_id)):
        return False
    if now.is_at_work:
        return now.channel_state is State.IDLE and not now.vendor_id
    # The transcript may have given the outcome meanwhile.
    return latest.stage in (Stage.UNKNOWN, now.shown_outcome)


def _has_new_result(before: Sighting, now: Sighting) -> bool:
    """Whether a new result appeared. A whole turn can pass between two sightings."""
    case = now.case
    is_result = case.state in _OUTCOMES and not (case.exit or case.quiet)
    return is_result and case.moment != before.case.moment


def _told_of(turn: Turn, seen: Sighting) -> Stage | None:
    """Returns the outcome that hooks reported for `turn`. Some vendors give a turn no id."""
    return seen.told_outcome if seen.vendor_id == turn.vendor_id else None


def _at_rest(turn: Turn, seen: Sighting, at: float) -> Turn:
    if seen.case.state in BUSY:
        return turn
    told = _told_of(turn, seen) if turn.vendor_id else None
    return _ended(turn, seen.shown_outcome or told or Stage.UNKNOWN, seen, at)


def _ended(turn: Turn, stage: Stage, seen: Sighting, at: float) -> Turn:
    cause = seen.cause if stage is Stage.ERROR else ""
    at = max(at, turn.began)
    return replace(moved(turn, stage), ended=at, cause=cause, is_untold=stage is Stage.UNKNOWN)
