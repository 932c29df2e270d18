"""Channels as a witness. A channel identifies an agent by conversation, never by environment."""

import math
from collections import Counter
from pathlib import Path

from ding.session.info import SessionInfo
from petbridge.connectors.channel import Conversation
from petbridge.connectors.records import size_of
from petbridge.core.agents import State
from petbridge.core.hooks import Hook, Step
from petbridge.core.requests import Request
from petbridge.core.witnesses import Answered, Forgotten, Reported, Witness
from petbridge.witness.arrival import Arrival, Origin
from petbridge.witness.hooks import HookWitness
from petbridge.witness.processes import Process
from petbridge.witness.record import AgentRecord
from petbridge.witness.roster import Roster
from petbridge.witness.sessions import Sessions
from petbridge.witness.tool_marks import ToolMarks


class ChannelWitness:
    def __init__(self, roster: Roster, sessions: Sessions, hooks: HookWitness, home: Path) -> None:
        self.roster, self.sessions, self.now = roster, sessions, roster.now
        # By conversation: how many live channels open its requests, so that its hooks need not.
        self._answering: Counter[str] = Counter()
        self.tool_marks = ToolMarks(home)
        self._hooks, self._home = hooks, home
        # Channels were connected to the previous hub, so what they reported no longer holds.
        for record in list(roster.records.values()):
            if record.case.channel:
                # Keep `seen`, or events from while no hub ran would get the current time.
                withdrawn = record.after(Reported(None, "", Witness.CHANNEL), record.seen)
                roster.save(withdrawn, Witness.CHANNEL)

    def allows(self, source: str, conversation_id: str) -> bool:
        """False after `agent disable`, and in a session that is run with `--channel keys`."""
        record = self.roster.in_conversation(source, conversation_id)
        return not (record and record.keys_only) and not (self._home / "disabled" / source).exists()

    def count_answerers(self, conversation_id: str, more: int) -> None:
        """Counts channels that can answer as they connect, or with a negative `more`, leave."""
        self._answering += Counter({conversation_id: more})

    def answers_for(self, hook: Hook) -> bool:
        return self._answering[hook.session_id] > 0 and self.allows(hook.source, hook.session_id)

    def session_of(self, record: AgentRecord) -> SessionInfo | None:
        info = self.sessions.live.get(record.origin.session)
        return info if info and info.pid == record.origin.session_pid else None

    def conversations(self, source: str) -> list[Conversation]:
        return [
            Conversation(
                r.session_id, r.origin.session, r.origin.own_pid, r.workspace, r.transcript
            )
            for r in self.roster.running_here()
            if r.source == source and not r.keys_only
        ]

    def enter(self, source: str, conversation: Conversation) -> None:
        """List the conversation's agent, or make it the main conversation of its session."""
        known = self.roster.in_conversation(source, conversation.id)
        session = self.roster.records.get(f"session:{conversation.session}")
        process = Process.of(conversation.pid) if conversation.pid else None
        if not self.allows(source, conversation.id) or (session and session.keys_only):
            return
        if known and session in (None, known):
            if process and not known.origin.session and not known.origin.own_pid:
                self.roster.amend(known.key, origin=Origin(process))
            return
        if known and not known.origin.session:  # Its hook arrived first, via a shared process.
            self.roster.remove(known.key, "replaced")
        start = Hook(
            source=source,
            name="connected",
            step=Step.START,
            session_id=conversation.id,
            workspace=conversation.workspace or (session.workspace if session else ""),
            transcript=conversation.transcript,
        )
        self._take(start, session.origin if session else Origin(process))

    def heard(self, hook: Hook, at: float = 0) -> AgentRecord | None:
        record = self._listed(hook.source, hook.session_id)
        return self._take(hook, record.origin, at) if record else None

    def heard_tool(self, hook: Hook) -> None:
        """Takes a tool call's start or end. In an unmarked conversation, hooks report those."""
        record = self._listed(hook.source, hook.session_id)
        if record and hook.session_id in self.tool_marks:
            # The agent does not wait for this report, so it may arrive after the turn has ended.
            turn = record.case.turn
            is_late = turn.ended and hook.turn in ("", turn.id) and not hook.subagent
            if not (is_late and hook.step is Step.TOOL):
                self._take(hook, record.origin)

    def expect_tools(self, source: str, conversation_id: str) -> None:
        """Marks a listed conversation, so that the channel reports its tool calls, not hooks."""
        if self._listed(source, conversation_id):
            self.tool_marks.add(conversation_id)
        else:
            self.tool_marks.discard(conversation_id)

    def report(self, source: str, conversation_id: str, state: State | None, evidence: str) -> None:
        """Takes the state that a channel reports. A `state` of None withdraws its last report."""
        record = self.roster.in_conversation(source, conversation_id)
        if record and not self.allows(source, conversation_id):
            state = None
        if record and (state or record.case.channel):
            said = Reported(state, evidence, Witness.CHANNEL)
            self.roster.add_evidence(record.key, said, Witness.CHANNEL)

    def closed(self, source: str, call: str) -> None:
        """The request that a channel opened as `call` has been answered."""
        for record in list(self.roster.records.values()):
            for subject in record.case.turn.requests:
                if subject.call == call and record.source == source:
                    self.roster.add_evidence(record.key, Answered(subject), Witness.CHANNEL)

    def forget(self, request: Request) -> None:
        self.roster.add_evidence(request.agent, Forgotten(request.subject), Witness.CHANNEL)

    def left(self, source: str, conversation_id: str) -> None:
        record = self._listed(source, conversation_id)
        if record and not record.origin.session:
            self.heard(Hook(source=source, name="left", step=Step.END, session_id=conversation_id))

    def _listed(self, source: str, conversation_id: str) -> AgentRecord | None:
        record = self.roster.in_conversation(source, conversation_id)
        return record if record and self.allows(source, conversation_id) else None

    def _take(self, hook: Hook, origin: Origin, at: float = 0) -> AgentRecord | None:
        at = min(at or math.inf, self.now())
        arrival = Arrival(hook, origin, at, transcript_size=size_of(hook.transcript))
        return self._hooks.take(arrival, Witness.CHANNEL)
