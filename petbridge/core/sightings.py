"""How what the witnesses show of an agent, and a channel's receipts, move its Turn records."""

from typing import NamedTuple

from msgspec.structs import replace

from petbridge.core import causes
from petbridge.core.agents import State
from petbridge.core.turns import AS_ASKED, Origin, Stage, Turn, moved
from petbridge.core.witnesses import BUSY, Case, Witness


class Sighting(NamedTuple):
    """An agent as its witnesses show it."""

    case: Case
    cause: str = ""
    has_used_a_tool: bool = False
    is_being_stopped: bool = False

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
    def is_ahead_of_channel(self) -> bool:
        """Whether the terminal reports work while the channel says idle, as when a turn begins."""
        report = self.case.report
        is_working = report and report.witness is Witness.REPORT and report.state is State.WORKING
        return bool(is_working) and self.channel_state is State.IDLE is self.case.state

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
    told = _told_of(turn, last_seen)
    if told and not _is_left_to_the_exit(last_seen, told):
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
    kept = (*AS_ASKED, "attempt", "channel")
    merged = replace(seen, **{name: getattr(sent, name) for name in kept})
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
    # A channel that connects just as a turn begins says idle before any hook has named that turn.
    if seen.case.state in BUSY or (seen.is_ahead_of_channel and not turn.vendor_id):
        return turn
    told = _told_of(turn, seen) if turn.vendor_id else None
    if _is_left_to_the_exit(seen, told):
        return turn
    return _ended(turn, seen.shown_outcome or told or Stage.UNKNOWN, seen, at)


def _is_left_to_the_exit(seen: Sighting, told: Stage | None) -> bool:
    """Whether to leave the turn open for `cut_off`, which marks a lost prompt to be sent again.

    A program that is shutting down looks idle or interrupted, or shows its previous result.
    """
    return seen.is_being_stopped and told not in (Stage.DONE, Stage.ERROR)


def _ended(turn: Turn, stage: Stage, seen: Sighting, at: float) -> Turn:
    cause = seen.cause if stage is Stage.ERROR else ""
    at = max(at, turn.began)
    return replace(moved(turn, stage), ended=at, cause=cause, is_untold=stage is Stage.UNKNOWN)
