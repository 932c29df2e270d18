"""Hooks as a witness: finding the agent that each one speaks of."""

from collections import deque

from msgspec.structs import replace

from petbridge.core.agents import State, Usage, project_of
from petbridge.core.hooks import Hook, Step
from petbridge.core.turns import ENDINGS, Turn
from petbridge.core.witnesses import BUSY, Heard, Reported, Witness
from petbridge.witness.arrival import Arrival
from petbridge.witness.files import with_status, with_transcript
from petbridge.witness.origin import Origin
from petbridge.witness.roster import Record, Roster

MAX_MARKS = 32
MAX_FAREWELLS = 256
# The feed's word for a hook that is worth an event although the state has stayed.
_STATUSES = {
    (Step.START, State.IDLE): "started",
    (Step.PROMPT, State.WORKING): "thinking",
    (Step.TOOL, State.WORKING): "working",
    (Step.TOOL_END, State.WORKING): "working",
}
_FAREWELLS = (Step.CLEAR, Step.END)


class Hooks:
    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        # Conversations that have ended, so that a late hook does not bring one back.
        self._ended: deque[str] = deque(maxlen=MAX_FAREWELLS)

    def take(self, arrival: Arrival, *, spooled: bool = False) -> Record | None:
        """Returns the agent's record, unless the hook was passed over."""
        hook, roster = arrival.hook, self._roster
        record = self._record_for(arrival)
        # Odd for the spool. Two that came directly are two hooks, even with one pid.
        mark = 2 * arrival.mark
        if record is None or mark + 1 in record.marks or (spooled and mark in record.marks):
            return None
        if hook.step is Step.NOTHING:
            roster.save(_with_usage(record, hook.usage), hook.name)
            return None
        if hook.step in _FAREWELLS:
            self._ended.append(_key_outside(hook))
            if not record.origin.session:
                # A headless run leaves with its status still busy, which has held back its result.
                if record.case.winner is Witness.STATUS and record.case.turn.ended:
                    roster.testify(record.key, Reported(None), hook.name)
                roster.remove(record.key, hook.name)
                return None
            if hook.session_id != record.session_id:
                return None  # Codex says goodbye for every thread that it has had open.
        for old in self._predecessors(record.key, record.origin):
            roster.remove(old.key, "replaced")
        record = _identified(record, arrival)
        if not spooled:
            record = with_status(record, arrival.at)
        record = record.after(Heard(hook), arrival.at)
        if not spooled:
            record = with_transcript(record, arrival.at)
        record = replace(record, marks=(*record.marks, mark + spooled)[-MAX_MARKS:])
        roster.save(record, hook.name, _STATUSES.get((hook.step, record.case.state), ""))
        return roster.records.get(record.key)

    def bury(self, key: str) -> None:
        """Its process is gone, though a hook that it started may yet arrive."""
        self._ended.append(key)

    def _record_for(self, arrival: Arrival) -> Record | None:
        hook, origin, records = arrival.hook, arrival.origin, self._roster.records
        key = f"session:{origin.session}"
        if not origin.session or _has_another_agent(records.get(key), arrival):
            key = _key_outside(hook)
            if origin.session:
                origin = replace(origin, session="", session_pid=0, inbox="", root="")
        if record := records.get(key):
            same_run = record.origin.session_pid == origin.session_pid
            same_process = None in (record.origin.process, origin.process)
            same_process |= record.origin.process == origin.process
            if same_run and same_process and not record.case.exit:
                return record if record.origin.process else replace(record, origin=origin)
            if record.case.exit and hook.step not in (Step.START, Step.PROMPT):
                return None
        if hook.step in (Step.NOTHING, *_FAREWELLS):
            return None
        if _key_outside(hook) in self._ended:
            if hook.step not in (Step.START, Step.PROMPT):
                return None
            self._ended = deque((k for k in self._ended if k != _key_outside(hook)), MAX_FAREWELLS)
        name = origin.session or self._free_name(key, hook, origin)
        return Record(
            key=key, name=name, source=hook.source, first=arrival.at, seen=0, origin=origin
        )

    def _free_name(self, key: str, hook: Hook, origin: Origin) -> str:
        name = origin.inbox or project_of(hook.workspace)[:40] or hook.source
        leaving = {key, *(old.key for old in self._predecessors(key, origin))}
        taken = {r.name for r in self._roster.records.values() if r.key not in leaving}
        names = (name, *(f"{name}-{number}" for number in range(2, len(taken) + 2)))
        return next(name for name in names if name not in taken)

    def _predecessors(self, key: str, origin: Origin) -> list[Record]:
        """Codex opens a new conversation without a word of the old one."""
        records = self._roster.records
        if key in records or not origin.process or origin.shared or origin.session:
            return []
        return [r for r in records.values() if r.origin == origin and r.case.state not in BUSY]


def _key_outside(hook: Hook) -> str:
    return f"hook:{hook.source}:{hook.session_id or hook.workspace}"


def _has_another_agent(record: Record | None, arrival: Arrival) -> bool:
    """A shell in a session can run two side by side. The first is the session's."""
    own = record.origin.process if record else None
    return bool(own and arrival.origin.process not in (None, own) and own.is_running())


def _identified(record: Record, arrival: Arrival) -> Record:
    hook = arrival.hook
    if hook.subagent and record.session_id:
        return record
    if hook.session_id and record.session_id not in ("", hook.session_id):
        record = replace(record, case=replace(record.case, turn=Turn()), usage=None)
    if hook.transcript and (hook.step is Step.PROMPT or hook.transcript != record.transcript):
        record = replace(record, transcript=hook.transcript, offset=arrival.transcript_size)
    return replace(
        _with_usage(record, hook.usage),
        source=hook.source,
        session_id=hook.session_id or record.session_id,
        # Later ones follow the agent's `cd`.
        workspace=hook.workspace if hook.step is Step.START else record.workspace or hook.workspace,
        tool=hook.tool if hook.step not in (Step.TOOL_END, *ENDINGS) else "",
    )


def _with_usage(record: Record, usage: Usage | None) -> Record:
    return replace(record, usage=usage) if usage else record
