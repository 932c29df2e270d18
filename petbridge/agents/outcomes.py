"""Waiting for what becomes of a prompt, or for an agent to come to rest.

A reply is read from the turn that the prompt's receipt named, so it is never another turn's.
"""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Literal, NamedTuple

import trio
from msgspec import Struct

from petbridge.agents.directory import Named
from petbridge.agents.runs import Run, Runs
from petbridge.connectors import registry
from petbridge.connectors.history import Turn
from petbridge.core.agents import State
from petbridge.core.ids import time_of
from petbridge.core.witnesses import BUSY
from petbridge.delivery import rules
from petbridge.delivery.queue import OPEN, Entry, Stage
from petbridge.delivery.service import Deliveries
from petbridge.flow.board import Board
from petbridge.witness.roster import Record, Roster

# An agent writes its transcript a moment after it says that the turn has ended.
TRANSCRIPT_SECONDS = 5.0
# A dialog that was just answered, or that answers itself, is listed for a moment.
DIALOG_SECONDS = 0.5
# How often to look again meanwhile. Nothing tells of a write to every vendor's transcript.
_LOOK_SECONDS = 0.05

Outcome = Literal["pending", "done", "error", "interrupted", "exited", "withdrawn", "waiting"]


class Result(Struct, frozen=True, kw_only=True):
    ok: bool = True
    name: str
    outcome: Outcome
    # A sentence for the person: what went wrong, or what holds the prompt back.
    message: str = ""
    reply: str = ""


class Finding(NamedTuple):
    outcome: Outcome
    message: str = ""
    reply: str = ""
    # It counts only once the outcome has stayed the same for so many seconds.
    doubt: float = 0


class Outcomes:
    def __init__(self, board: Board, roster: Roster, deliveries: Deliveries, runs: Runs) -> None:
        self._board, self._roster, self._deliveries, self._runs = board, roster, deliveries, runs

    async def of_prompt(self, entry: Entry, seconds: float) -> Result:
        return await self._settled(entry.name, partial(self._prompt, entry.id), seconds)

    async def of_agent(self, named: Named, seconds: float) -> Result:
        return await self._settled(named.name, partial(self._agent, named), seconds)

    async def _settled(
        self, name: str, look: Callable[[], Awaitable[Finding]], seconds: float
    ) -> Result:
        """Pending if it takes over `seconds`. A finding in doubt is waited out even then."""
        deadline = trio.current_time() + seconds
        signals = (self._roster.changed, self._board.changed, self._deliveries.queue.changed)
        standing, since = "", 0.0
        while True:
            changes = [signal.next() for signal in signals]
            found, now = await look(), trio.current_time()
            if found.outcome != standing:
                standing, since = found.outcome, now
            if now >= (deadline if found.outcome == "pending" else since + found.doubt):
                outcome, message, reply, _ = found
                return Result(name=name, outcome=outcome, message=message, reply=reply)
            with trio.move_on_at(now + _LOOK_SECONDS if found.doubt else deadline):
                await _any_of(changes)

    async def _agent(self, named: Named) -> Finding:
        name, key = named.name, named.agent.key if named.agent else ""
        agent, record = self._board.agents.get(key), self._roster.records.get(key)
        if agent is None or (record and record.case.exit):
            return Finding("exited", f"{name} has ended.")
        state = record.case.state if record else agent.state
        if state is State.WAITING:
            return _waiting(name, agent.session)
        if record and self._deliveries.is_starting_turn(key):
            return Finding("pending", doubt=_LOOK_SECONDS)
        if record and (own := [e for e in self._deliveries.prompts(name) if e.is_for(record)]):
            return self._held(own[0])
        if state in (State.WORKING, State.UNREACHABLE):
            return Finding("pending")
        if state is State.ERROR:
            return Finding("error", f"The last turn of {name} failed.")
        if record and _was_interrupted(record):
            return Finding("interrupted", f"{name} was interrupted.", doubt=DIALOG_SECONDS)
        return Finding("done")

    async def _prompt(self, id: str) -> Finding:
        entry = self._deliveries.queue.find(id)
        if entry is None or entry.stage is Stage.WITHDRAWN:
            return Finding("withdrawn", "The prompt was withdrawn.")
        name, record = entry.name, self._recipient(entry)
        if entry.stage in OPEN:
            if record is None:
                return Finding("exited", f"{name} has ended. The prompt waits for its resume.")
            is_asking = record.case.state is State.WAITING
            return _waiting(name, record.origin.session) if is_asking else self._held(entry)
        turn = None
        if not (record and _is_in_turn(record, entry.turn)):
            run = self._runs.find(name, entry.conversation) or (record and self._runs.of(record))
            if run:
                turn = await trio.to_thread.run_sync(_turn_of, run, entry, abandon_on_cancel=True)
        record = self._recipient(entry)
        # Keys give no turn's id, so only the transcript says which turn to wait for.
        if turn and record and _is_in_turn(record, turn.id):
            turn = None
        return _of_turn(entry, turn, record)

    def _recipient(self, entry: Entry) -> Record | None:
        running = (record for record in self._roster.records.values() if not record.case.exit)
        return next((r for r in running if r.name == entry.name and entry.is_for(r)), None)

    def _held(self, entry: Entry) -> Finding:
        """Only a hold that a person can lift is worth telling."""
        why = self._deliveries.why_held(entry)
        on_its_way = why == rules.NOT_TAKEN and self._roster.now() < time_of(entry.attempt) + 30
        tell = why.fix and not on_its_way
        return Finding("pending", f"The prompt waits: {why.cause}. {why.fix}" if tell else "")


def _of_turn(entry: Entry, turn: Turn | None, record: Record | None) -> Finding:
    """What became of a prompt that was delivered. `record` is None if its agent has ended."""
    name, reply = entry.name, turn.reply if turn else ""
    interrupted = Finding("interrupted", f"The turn of {name} was interrupted.", reply)
    failed = Finding("error", f"The turn of {name} failed. {turn.error if turn else ''}".strip())
    if turn and turn.outcome != "unfinished":
        endings = {"done": Finding("done", "", reply), "error": failed, "interrupted": interrupted}
        return endings[turn.outcome]
    if record is None:
        return Finding("exited", f"{name} ended before it replied.", reply, DIALOG_SECONDS)
    state = record.case.state
    if entry.turn in record.case.turn.past or state is State.IDLE:
        return interrupted._replace(doubt=TRANSCRIPT_SECONDS)
    if state in BUSY:
        return (
            _waiting(name, record.origin.session) if state is State.WAITING else Finding("pending")
        )
    if state is State.ERROR:
        return failed._replace(doubt=TRANSCRIPT_SECONDS)
    if record.source in registry.described():
        return Finding("done", f"{name} is done. `petbridge pty peek {name}` shows its reply.")
    unread = "" if turn else f"{name} is done, but petbridge cannot read its reply."
    return Finding("done" if turn else "error", unread, reply, TRANSCRIPT_SECONDS)


def _turn_of(run: Run, entry: Entry) -> Turn | None:
    """With no id in the receipt, it is the first to begin since the prompt found it at rest."""
    if (history := run.history()) is None:
        return None
    if entry.turn:
        return history.turn(entry.turn)
    sent = time_of(entry.attempt)
    return next((turn for turn in history.since(sent) if turn.at >= sent), None)


def _is_in_turn(record: Record, turn: str) -> bool:
    """A transcript can show an ending that a hook then takes back, so it is not read yet."""
    case = record.case
    return case.state in BUSY and "" != turn == case.turn.id and not case.turn.ended


def _was_interrupted(record: Record) -> bool:
    turn = record.case.turn
    return record.case.state is State.IDLE and (
        turn.phase is State.WORKING or (turn.ended and turn.phase is State.IDLE)
    )


def _waiting(name: str, session: str | None) -> Finding:
    where = f"with `petbridge pty attach {session}`" if session else "in its terminal"
    return Finding("waiting", f"{name} is waiting for you. Answer it {where}.", "", DIALOG_SECONDS)


async def _any_of(events: list[trio.Event]) -> None:
    async def wait(event: trio.Event) -> None:
        await event.wait()
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        for event in events:
            nursery.start_soon(wait, event)
