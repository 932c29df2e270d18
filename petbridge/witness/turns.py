"""Keeping an agent's Turn records in step with its state, in the same transaction."""

from msgspec.structs import replace

from petbridge.core import sightings
from petbridge.core.ids import new_id
from petbridge.core.sightings import Sighting
from petbridge.core.turns import Origin, Stage, Turn
from petbridge.core.witnesses import Case
from petbridge.flow.turns import TurnTable
from petbridge.witness.record import AgentRecord


def follow(
    table: TurnTable, old: AgentRecord | None, new: AgentRecord | None, at: float
) -> Turn | None:
    """Returns the turn that this change ended, or None. `new` is None if the agent has left."""
    is_same_run = old and new and old.first == new.first
    if old and not old.case.exit and not (is_same_run and new and not new.case.exit):
        crashed = bool(is_same_run and new and not new.case.gone)
        for turn in table.open(old.id, Stage.TAKEN, Stage.RUNNING):
            table.save(sightings.cut_off(located(turn, old), _sighting(old), at, crashed=crashed))
    if new is None or new.case.exit:
        return None
    if is_same_run and old and old.id != new.id:
        _pass_on(table, old.id, new.id)
    before = _sighting(old) if is_same_run and old else Sighting(Case())
    if _essence(before) == _essence(now := _sighting(new)):
        return None
    under_way = table.open(new.id, Stage.SENT, Stage.TAKEN)
    new_vendor_id = now.vendor_id if now.vendor_id != before.vendor_id else ""
    taken = (
        turn
        for turn in under_way
        if turn.stage is Stage.TAKEN
        and (not new_vendor_id or turn.vendor_id in ("", new_vendor_id))
    )
    typed = Turn(id=new_id(at), agent=new.id, origin=Origin.TYPED, at=at, stage=Stage.RUNNING)
    ended = None
    latest = table.latest(new.id)
    for turn in sightings.follow(latest, next(taken, typed), before, now, at):
        if sightings.is_no_turn(turn, now) and not under_way:
            table.delete(turn)
        else:
            table.save(*sightings.taking_over(latest, located(turn, new)))
            ended = turn if turn.ended else ended
    return ended


def news_for_a_typed_turn(table: TurnTable, agent: str) -> str:
    """Returns the news to add to a typed prompt. Empty for a sent turn, whose text includes it."""
    latest = table.latest(agent)
    if latest is None or table.open(agent, Stage.SENT, Stage.TAKEN):
        return ""
    if latest.ended:
        return latest.news
    # Another witness saw this turn begin before its prompt hook arrived.
    earlier = table.numbered(agent, latest.number - 1)
    return earlier.news if earlier and latest.origin is Origin.TYPED else ""


def located(turn: Turn, record: AgentRecord) -> Turn:
    """Returns the turn with its agent's name, source, conversation, transcript and folder set."""
    if turn.number and turn.conversation not in ("", record.session_id):
        return turn
    is_here = not record.origin.machine
    return replace(
        turn,
        name=record.name,
        source=record.source if is_here else "",
        conversation=record.session_id,
        transcript=record.transcript,
        folder=turn.folder or record.workspace if is_here else "",
    )


def _pass_on(table: TurnTable, provisional: str, known: str) -> None:
    """Moves turns from a provisional agent id to the earlier agent that was resumed by hand."""
    latest = table.latest(known)
    for turn in {t.id: t for t in (*table.begun(provisional), *table.open(provisional))}.values():
        number = turn.number and turn.number + (latest.number if latest else 0)
        table.save(replace(turn, agent=known, number=number))


def _sighting(record: AgentRecord) -> Sighting:
    return Sighting(record.case, record.cause, bool(record.last_tool), record.is_being_stopped)


def _essence(seen: Sighting) -> tuple[object, ...]:
    """Returns the fields that affect turns. Most hooks change none of them, so need no query."""
    told = seen.vendor_id, seen.told_outcome, seen.cause
    channel = seen.channel_state, seen.is_ahead_of_channel
    return seen.case.moment, seen.is_at_work, channel, told, seen.is_being_stopped
