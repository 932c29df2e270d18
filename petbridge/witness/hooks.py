"""Hooks as a witness: finding the agent that each hook belongs to."""

from collections import deque

from msgspec.structs import replace

from ding.mail.inbox import is_name
from petbridge.core.agents import State, Usage
from petbridge.core.hook_turns import ENDINGS, STOPS, HookTurn
from petbridge.core.hooks import Hook, Step
from petbridge.core.keys import project_of
from petbridge.core.witnesses import BUSY, Heard, Reported, Witness
from petbridge.witness.arrival import Arrival, Origin
from petbridge.witness.files import with_status
from petbridge.witness.names import Names
from petbridge.witness.record import AgentRecord
from petbridge.witness.roster import Roster

MAX_MARKS = 32
MAX_ENDED = 256
# The hooks that get an event in the feed even if the state stays, and that event's status.
_STATUSES = {
    (Step.START, State.IDLE): "started",
    (Step.PROMPT, State.WORKING): "thinking",
    (Step.TOOL, State.WORKING): "working",
    (Step.TOOL_END, State.WORKING): "working",
}
_LEAVING = (Step.CLEAR, Step.END)


class HookWitness:
    def __init__(self, roster: Roster, names: Names) -> None:
        self._roster, self._names = roster, names
        # Conversations that have ended, so that a late hook does not bring one back.
        self._ended: deque[str] = deque(maxlen=MAX_ENDED)

    def take(
        self, arrival: Arrival, witness: Witness = Witness.HOOKS, *, spooled: bool = False
    ) -> AgentRecord | None:
        """Applies a hook to its agent. Returns the agent's record, or None for an ignored hook."""
        hook, roster = arrival.hook, self._roster
        record = self.record_for(arrival)
        if record is None or _is_repeat(record, arrival, spooled):
            return None
        # A hook from the spool keeps its own time, but an agent's history never runs backwards.
        at = max(arrival.at, min(record.seen, roster.now()))
        if hook.step is Step.NOTHING:
            roster.save(_with_usage(record, hook.usage), hook.name)
            return None
        if hook.step in _LEAVING:
            self._ended.append(_key_outside(arrival))
            if not record.origin.session:
                # A headless run exits with its status file still busy, which hides its result.
                if record.case.winner is Witness.STATUS and record.case.turn.ended:
                    roster.add_evidence(record.key, Reported(None), hook.name)
                roster.remove(record.key, hook.name, at)
                return None
            if hook.session_id != record.session_id:
                return None  # Codex sends SessionEnd for every thread that it has had open.
        for old in self._predecessors(record.key, record.origin):
            roster.remove(old.key, "replaced", at)
        known, record = record.session_id, _identified(record, arrival)
        if record.session_id != known and record.inbox:
            earlier = "" if known else self._names.agent_of(record.inbox, record.session_id)
            is_expected = record.origin.session in roster.returning
            if earlier and not (is_expected or roster.running(earlier)):
                record = replace(record, id=earlier)
            self._names.remember(record.inbox, record.session_id, record.id)
        if not spooled:
            record = with_status(record, at)
        record = record.after(Heard(hook, witness), at)
        if arrival.pid:
            record = replace(record, marks=(*record.marks, _mark(arrival, spooled))[-MAX_MARKS:])
        roster.save(record, hook.name, _STATUSES.get((hook.step, record.case.state), ""), at)
        if record.origin.inbox and not known:
            # Now, since the reply to this hook will list the inbox's mail.
            self.settle_names()
        return roster.records.get(record.key)

    def settle_names(self) -> None:
        """Renames each agent whose automatic name is not a valid inbox, or is given to another."""
        records = list(self._roster.records.values())
        given = {record.origin.inbox for record in records if not record.case.exit}
        for record in records:
            is_derived = record.inbox and not record.origin.inbox
            if is_derived and (record.name in given or not is_name(record.name)):
                taken = self._taken(leaving={record.key})
                name = self._names.choose(record.source, record.session_id, record.workspace, taken)
                self._names.remember(name, record.session_id, record.id)
                self._names.forward_mail(record.name, name)
                self._roster.amend(record.key, name=name)

    def bury(self, key: str) -> None:
        """Remembers that an agent's process is gone, so that a late hook does not list it again."""
        self._ended.append(key)

    def record_for(self, arrival: Arrival) -> AgentRecord | None:
        hook, origin, records = arrival.hook, arrival.origin, self._roster.records
        # A shared process does not identify the agent, so look it up by conversation.
        for conversation in (hook.session_id, hook.predecessor):
            known = self._roster.in_conversation(hook.source, conversation)
            if known and (origin.shared or origin == known.origin) and not origin.machine:
                return known if known.origin != Origin() else replace(known, origin=origin)
        key = f"session:{origin.session}"
        if not origin.session or _has_another_agent(records.get(key), arrival):
            key = _key_outside(arrival)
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
        if hook.step in (Step.NOTHING, *_LEAVING):
            return None
        if _key_outside(arrival) in self._ended:
            if hook.step not in (Step.START, Step.PROMPT):
                return None
            self._ended = deque((k for k in self._ended if k != _key_outside(arrival)), MAX_ENDED)
        name = origin.session or self._free_name(key, hook, origin)
        return self._roster.newcomer(key, name, hook.source, origin, arrival.at)

    def _free_name(self, key: str, hook: Hook, origin: Origin) -> str:
        taken = self._taken(leaving={key, *(old.key for old in self._predecessors(key, origin))})
        if not (origin.inbox or origin.machine):
            return self._names.choose(hook.source, hook.session_id, hook.workspace, taken)
        # This name is only for display: ST_AGENT names the inbox, or the agent is remote.
        name = origin.inbox or project_of(hook.workspace)[:40] or hook.source
        taken -= {
            r.name for r in self._roster.records.values() if origin.inbox and not r.origin.inbox
        }
        names = (name, *(f"{name}-{number}" for number in range(2, len(taken) + 2)))
        return next(name for name in names if name not in taken)

    def _taken(self, leaving: set[str]) -> set[str]:
        others = (record for record in self._roster.records.values() if record.key not in leaving)
        return {name for record in others for name in (record.name, record.inbox)}

    def _predecessors(self, key: str, origin: Origin) -> list[AgentRecord]:
        """Returns the process's idle earlier conversations, whose end Codex does not report."""
        records = self._roster.records
        if key in records or not origin.process or origin.shared or origin.session:
            return []
        return [r for r in records.values() if r.origin == origin and r.case.state not in BUSY]


def _mark(arrival: Arrival, spooled: bool) -> int:
    return 2 * arrival.mark + spooled


def _is_repeat(record: AgentRecord, arrival: Arrival, spooled: bool) -> bool:
    """Whether this run of a hook has been taken already, by the socket or from the spool.

    Two arrivals by the socket always count as two hooks, even if they have the same pid.
    """
    if _mark(arrival, spooled=True) in record.marks:
        return True
    direct = _mark(arrival, spooled=False)
    # Only the spooled copy of a Stop knows whether the agent was told to go on.
    corrects = arrival.hook.step in STOPS and record.marks[-1:] == (direct,)
    return spooled and direct in record.marks and not corrects


def _key_outside(arrival: Arrival) -> str:
    hook, machine = arrival.hook, arrival.origin.machine
    # Remote hooks get separate keys, so that a posted hook cannot change a local agent.
    source = f"{hook.source}@{machine}" if machine else hook.source
    return f"hook:{source}:{hook.session_id or hook.workspace}"


def _has_another_agent(record: AgentRecord | None, arrival: Arrival) -> bool:
    """Whether the session has another live agent. Its shell can run two; the first one owns it."""
    own = record.origin.process if record else None
    return bool(own and arrival.origin.process not in (None, own) and own.is_running())


def _identified(record: AgentRecord, arrival: Arrival) -> AgentRecord:
    hook = arrival.hook
    if hook.subagent and record.session_id:
        return record
    if hook.session_id and record.session_id not in ("", hook.session_id):
        record = replace(record, case=replace(record.case, turn=HookTurn()), usage=None)
    if hook.transcript and (hook.step is Step.PROMPT or hook.transcript != record.transcript):
        record = replace(record, transcript=hook.transcript, offset=arrival.transcript_size)
    return replace(
        _with_usage(record, hook.usage),
        source=hook.source,
        session_id=hook.session_id or record.session_id,
        # Keep the folder that it started in: later hooks give wherever it has moved with `cd`.
        workspace=hook.workspace if hook.step is Step.START else record.workspace or hook.workspace,
        tool=hook.tool if hook.step not in (Step.TOOL_END, *ENDINGS) else "",
    )


def _with_usage(record: AgentRecord, usage: Usage | None) -> AgentRecord:
    return replace(record, usage=usage) if usage else record
