"""Waiting for a prompt's outcome, or for an agent to become idle. Both read Turn records."""

from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

import trio
from msgspec import Struct

from ding.mail.ledger import RECEIPT_SECONDS
from ding.text import shorten
from petbridge.agents.directory import Directory, Named
from petbridge.agents.holds import Holds
from petbridge.connectors import history, registry
from petbridge.core import causes
from petbridge.core.agents import State
from petbridge.core.holds import Reason
from petbridge.core.ids import time_of
from petbridge.core.turns import ENDED, UNDELIVERED, Origin, Stage, Turn
from petbridge.core.witnesses import BUSY
from petbridge.flow.context import Context
from petbridge.flow.signals import any_of
from petbridge.tasks.store import Store
from petbridge.tasks.turns import content_of
from petbridge.tasks.wording import agent_key
from petbridge.turns.endings import find_in_transcript
from petbridge.turns.service import Deliveries
from petbridge.witness.record import AgentRecord
from petbridge.witness.roster import Roster

# How long a dialog must last to count. One that was just answered, or that answers itself, is still
# listed for a moment.
DIALOG_SECONDS = 0.5

Outcome = Literal[
    "pending", "done", "error", "interrupted", "unknown", "exited", "withdrawn", "waiting"
]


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
    # The turn that this finding is about, if that turn has ended.
    turn: Turn | None = None
    # The finding counts only once its outcome has stayed the same for this many seconds.
    doubt: float = 0


_PENDING = Finding("pending")


class Outcomes:
    def __init__(
        self,
        context: Context,
        roster: Roster,
        deliveries: Deliveries,
        directory: Directory,
        holds: Holds,
    ) -> None:
        self._board, self._table, self._roster = context.board, context.turns, roster
        self._requests, self._tasks = context.requests, Store(context.db)
        self._deliveries, self._directory, self._holds = deliveries, directory, holds

    async def of_prompt(self, prompt: Turn, seconds: float) -> Result:
        """The reply is read from the prompt's own turn, so it is never another's."""
        outcome, message, turn, _ = await self._settled(partial(self._prompt, prompt.id), seconds)
        name = self._directory.name_of(prompt)
        if turn is None:
            return Result(name=name, outcome=outcome, message=message)
        found = (
            content_of(self._tasks, turn)
            if turn.origin is Origin.TASK
            else await trio.to_thread.run_sync(find_in_transcript, turn, abandon_on_cancel=True)
        )
        return _with_reply(Result(name=name, outcome=outcome, message=message), turn, found)

    async def of_agent(self, named: Named, seconds: float) -> Result:
        if named.is_task and (turn := self._table.get(self._tasks.latest(named.name).turn_id)):
            return await self.of_prompt(turn, seconds)
        found = await self._settled(partial(self._agent, named), seconds)
        return Result(name=named.name, outcome=found.outcome, message=found.message)

    async def _settled(self, look: Callable[[], Finding], seconds: float) -> Finding:
        """Wait for `look` to find an outcome, or return a pending finding after `seconds`.

        A finding's `doubt` is waited out even past that deadline.
        """
        deadline = trio.current_time() + seconds
        signals = (
            self._roster.changed,
            self._board.changed,
            self._table.changed,
            self._holds.changed,
        )
        standing, since = "", 0.0
        while True:
            changes = [signal.next() for signal in signals]
            found, now = look(), trio.current_time()
            if found.outcome != standing:
                standing, since = found.outcome, now
            if now >= (due := deadline if found.outcome == "pending" else since + found.doubt):
                return found
            with trio.move_on_at(due):
                await any_of(changes)

    def _agent(self, named: Named) -> Finding:
        name, key = named.name, named.agent.key if named.agent else ""
        agent, record = self._board.agents.get(key), self._roster.records.get(key)
        if named.id in self._holds.handoffs:
            return _PENDING
        if agent is None or (record and record.case.exit):
            return Finding("exited", f"{name} has ended.")
        state = record.case.state if record else agent.state
        if state is State.WAITING:
            return self._waiting(name, key, agent.session)
        if state in (State.WORKING, State.UNREACHABLE):
            return _PENDING
        if record and (finding := self._turns_at_rest(record)):
            return finding
        failed = Finding("error", f"The last turn of {name} failed.")
        return failed if state is State.ERROR else Finding("done")

    def _turns_at_rest(self, record: AgentRecord) -> Finding | None:
        open_turns = self._table.open(record.id)
        if any(map(self._is_under_way, open_turns)):
            return _PENDING
        prompts = [
            self._held(t, record) for t in open_turns if t.is_prompt and t.stage in UNDELIVERED
        ]
        if prompts:
            return next((each for each in prompts if each.outcome == "pending"), prompts[0])
        latest, unseen = self._table.latest(record.id), self._table.last_unseen(record.id)
        last_began = max(record.first, latest.began if latest else 0)
        if unseen and unseen.ended and time_of(unseen.attempt) > last_began:
            return self._ending(unseen, record.name)
        if latest is None or latest.began < record.first:
            return None
        if latest.stage is Stage.UNKNOWN and not record.case.hides_outcome:
            return None
        return self._ending(latest, record.name)

    def _is_under_way(self, turn: Turn) -> bool:
        """Whether the turn's agent is idle only for a moment, or its outcome may still change."""
        if turn.stage is Stage.SENT:
            return not turn.is_prompt and self._deliveries.is_sending(turn)
        is_only_unread = turn.stage is Stage.DONE and not (
            turn.awaits_check or turn.needs_checkpoint
        )
        return not (turn.stage is Stage.QUEUED or is_only_unread)

    def _prompt(self, id: str) -> Finding:
        turn = self._table.get(id)
        while (
            turn
            and turn.sequel
            and (turn.cause == causes.CHECK_FAILED or turn.origin is Origin.TASK)
        ):
            turn = self._table.get(turn.sequel)
        if turn is None or turn.stage is Stage.WITHDRAWN:
            return Finding("withdrawn", "The prompt was withdrawn.")
        name, record = self._directory.name_of(turn), self._roster.running(turn.agent)
        if turn.stage in ENDED:
            return _PENDING if turn.is_open else self._ending(turn, name)
        if turn.origin is Origin.TASK:
            is_asking = self._board.requests_of(turn.agent)
            return self._waiting(name, turn.agent, None) if is_asking else _PENDING
        if turn.agent in self._holds.handoffs:
            return _PENDING
        if record is None:
            return Finding("exited", f"{name} has ended. The prompt waits for its resume.")
        if record.case.state is State.WAITING:
            return self._waiting(name, record.key, record.origin.session)
        return self._held(turn, record) if turn.stage in UNDELIVERED else _PENDING

    def _ending(self, turn: Turn, name: str) -> Finding:
        found = Finding("done")
        if turn.cause in causes.CUT_OFF:
            found = Finding("exited", f"{name} ended before it replied.")
        elif turn.stage is Stage.ERROR:
            limit = self._holds.limit_of(turn.agent) if turn.cause == causes.LIMIT else None
            cause = f"hit {limit.words(self._roster.now())}" if limit else turn.cause
            why = f": it {cause}." if cause else "."
            found = Finding("error", f"The turn of {name} failed{why}")
        elif turn.stage is Stage.INTERRUPTED:
            found = Finding("interrupted", f"The turn of {name} was interrupted.")
        elif turn.stage is Stage.UNKNOWN:
            fix = " Give its [[connector]] a `failure`." * (turn.source in registry.described())
            words = f"{name} is at rest, but nothing says how the turn ended."
            found = Finding("unknown", words + fix)
        return found._replace(turn=turn)

    def _waiting(self, name: str, key: str, session: str | None) -> Finding:
        contents = [self._requests.content(each.id) for each in self._board.requests_of(key)]
        asked = (text for c in contents for text in (c.detail, *(q.text for q in c.questions)))
        about = next(filter(None, asked), "")
        why = f", about `{shorten(about, 200)}`. " if about else ". "
        own = f", or with `petbridge jump {name}`" if session else ", or in its terminal"
        own *= key != agent_key(name)  # A task has no terminal.
        fix = f"`petbridge requests` shows more. Answer with `petbridge answer {name}`{own}."
        return Finding("waiting", f"{name} is waiting for you{why}{fix}", None, DIALOG_SECONDS)

    def _held(self, prompt: Turn, record: AgentRecord) -> Finding:
        """Returns the finding for a prompt that has not been delivered.

        It gives the reason only for a hold that lasts, or that a person can lift.
        """
        why, hold = self._deliveries.why_held(prompt), self._holds.of(prompt)
        message = f"The prompt waits: {why.cause}. {why.fix}".strip()
        if hold and hold.reason in (Reason.FAILURE, Reason.STRANDED):
            # A newer prompt may still fix the failure.
            may_change = any(
                self._is_under_way(each) or (each.stage in UNDELIVERED and not self._holds.of(each))
                for each in self._table.open(record.id)
            )
            if not (may_change or record.case.state in BUSY):
                return Finding("error", message)
        is_on_its_way = prompt.stage is Stage.SENT and (
            self._roster.now() < time_of(prompt.attempt) + RECEIPT_SECONDS
        )
        return Finding("pending", message if hold or (why.fix and not is_on_its_way) else "")


def _with_reply(result: Result, turn: Turn, found: history.Turn | None) -> Result:
    name, outcome, message = result.name, result.outcome, result.message
    if found and outcome == "unknown" and found.outcome != "unfinished":
        outcome, message = found.outcome, ""
    if found and found.error:
        message = f"{message} {found.error}".strip()
    if outcome == "done" and not found:
        has_screen_alone = turn.source in registry.described() or not registry.find(turn.source)
        message = f"{name} is done. `petbridge pty peek {name}` shows its reply."
        if not has_screen_alone:
            outcome, message = "error", f"{name} is done, but petbridge cannot read its reply."
    return Result(name=name, outcome=outcome, message=message, reply=found.reply if found else "")
