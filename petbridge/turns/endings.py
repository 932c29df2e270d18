"""Settles each ended turn, by reading from its transcript what the witnesses did not report.

That is the turn's id, outcome, cause and tokens, and whether its prompt reached the conversation.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import trio
from msgspec.structs import replace

from ding.mail.ledger import RECEIPT_SECONDS
from petbridge.connectors import history, registry
from petbridge.connectors.channel import Outcome, Refused
from petbridge.core import causes
from petbridge.core.ids import time_of
from petbridge.core.turns import AS_ASKED, ENDED, Stage, Turn, moved
from petbridge.core.witnesses import BUSY
from petbridge.flow.backoff import Backoff
from petbridge.store.database import StorageError
from petbridge.turns import rules
from petbridge.turns.queue import Queue
from petbridge.witness.roster import Roster
from petbridge.witness.waiting import Jobs, keep_running

# An agent writes its transcript a moment after it reports that the turn has ended. Not every
# vendor's transcript can be watched for writes, so it is polled for this long.
TRANSCRIPT_SECONDS = 5.0

# Called just before a turn is settled, with the transcript's version of that turn, if any.
Listener = Callable[[Turn, history.Turn | None], None]


def history_of(turn: Turn) -> history.History | None:
    connector = registry.find(turn.source) if turn.source and turn.conversation else None
    return connector.history(turn.conversation, turn.transcript) if connector else None


class Endings:
    def __init__(self, queue: Queue, roster: Roster, listener: Listener) -> None:
        self._queue, self._table, self._roster = queue, queue.table, roster
        self._listener = listener
        self._readers = trio.CapacityLimiter(2)

    async def run(self) -> None:
        await keep_running(self._jobs, self._table.changed)

    def _jobs(self) -> Jobs:
        return {
            (turn.id, turn.stage, turn.cause): partial(self._keep_trying, turn)
            for turn in self._table.open("", Stage.TAKEN, *ENDED)
            if not turn.is_settled
        }

    async def _keep_trying(self, turn: Turn) -> None:
        backoff = Backoff(1, 30)
        while True:
            with suppress(StorageError):
                return await (self._end_unseen if turn.stage is Stage.TAKEN else self._settle)(turn)
            await trio.sleep(backoff.next())

    async def _end_unseen(self, turn: Turn) -> None:
        """Ends a taken turn that no witness saw, as when no hub ran. Cancelled if it begins."""
        backoff, deadline = Backoff(0.25, 5), trio.current_time() + RECEIPT_SECONDS
        while True:
            await trio.sleep(backoff.next())
            if self._is_busy(turn):
                continue
            found = await self._read(turn, await self._text(turn))
            is_over = found and found.outcome != "unfinished"
            if is_over or trio.current_time() > deadline:
                break
        if self._table.get(turn.id) == turn:
            self._table.save(replace(moved(turn, Stage.UNKNOWN), ended=self._roster.now()))

    async def _settle(self, turn: Turn) -> None:
        text, found, source = await self._text(turn), None, history_of(turn)
        is_readable = await trio.to_thread.run_sync(source.exists) if source else False
        if is_readable:
            found = await self._read_to_its_end(turn, text)
        if turn.may_be_lost and text and not found:
            outcome = await trio.to_thread.run_sync(
                outcome_by_transcript, turn, text, turn.ended, limiter=self._readers
            )
            if isinstance(outcome, Refused):
                return self._queue_again(turn)
        now = self._table.get(turn.id)
        if now and now.stage is turn.stage:
            settled = _as_written(now, found) if is_readable else now
            self._listener(settled, found)
            self._table.save(replace(settled, is_settled=True))
            self._queue.erase_text(settled)
        return None

    async def _read_to_its_end(self, turn: Turn, text: str) -> history.Turn | None:
        """Returns the transcript's version of the turn, once that has its ending or never will."""
        backoff, deadline = Backoff(0.02, 0.5), trio.current_time() + TRANSCRIPT_SECONDS
        while True:
            found = await self._read(turn, text)
            # A turn that waited for background work has an earlier ending too.
            has_ending = found and found.outcome != "unfinished" and found.updated >= turn.resumed
            if has_ending or (found and turn.cause in causes.CUT_OFF):
                return found
            if trio.current_time() <= deadline:
                await trio.sleep(backoff.next())
            elif found and turn.stage is Stage.UNKNOWN and self._is_busy(turn):
                # A late idle report ended the record, but the agent is still at this turn.
                async for _ in self._roster.changed:
                    if not self._is_busy(turn):
                        break
                deadline = trio.current_time() + TRANSCRIPT_SECONDS
            else:
                return found

    def _is_busy(self, turn: Turn) -> bool:
        record = self._roster.running(turn.agent)
        return record is not None and record.case.state in BUSY

    def _queue_again(self, turn: Turn) -> None:
        kept = (*AS_ASKED, "agent", "checks_left", "conversation")
        self._table.save(Turn(**{name: getattr(turn, name) for name in kept}))

    async def _text(self, turn: Turn) -> str:
        with suppress(OSError):
            return await self._queue.text(turn.id) if turn.is_prompt else ""
        return ""

    async def _read(self, turn: Turn, text: str) -> history.Turn | None:
        read = partial(find_in_transcript, turn, text)
        return await trio.to_thread.run_sync(read, limiter=self._readers, abandon_on_cancel=True)


def outcome_by_transcript(turn: Turn, text: str, until: float) -> Outcome | None:
    """Whether a prompt arrived before its agent exited. None if nothing can tell. Blocking."""
    source, sent = history_of(turn), time_of(turn.attempt)
    # A vendor names its transcript at launch, but may make the file only for the first prompt.
    if source is None or not (turn.transcript or source.exists()):
        return None
    return rules.outcome_by_turns(text, source.since(sent), sent, until)


def find_in_transcript(turn: Turn, text: str = "") -> history.Turn | None:
    """Finds the turn in its transcript: by vendor id, or else by text or start time. Blocking."""
    if (source := history_of(turn)) is None:
        return None
    if turn.vendor_id:
        return source.turn(turn.vendor_id)
    start = time_of(turn.attempt) if turn.attempt else turn.began - 1
    active = source.since(start)
    begun = [each for each in active if start <= each.at <= (turn.ended or each.at)]
    own = [each for each in begun if text and text.strip() in each.prompt]
    return own[0] if own else begun[0] if len(begun) == 1 else None


def _as_written(turn: Turn, found: history.Turn | None) -> Turn:
    if found is None:
        # Esc before the model has answered leaves nothing in a transcript.
        return (
            moved(turn, Stage.INTERRUPTED) if turn.stage is Stage.UNKNOWN and turn.number else turn
        )
    turn = replace(turn, vendor_id=turn.vendor_id or found.id, tokens=found.tokens)
    turn = replace(turn, first_response=found.first_response)
    if found.outcome in ("done", "error") and 0 < found.updated < turn.ended - TRANSCRIPT_SECONDS:
        # It ended well before that was noticed, as while no hub ran.
        turn = replace(turn, began=min(turn.began, found.updated), ended=found.updated)
    if found.outcome == "error":
        cause = causes.LIMIT if found.limit else causes.cause_of(found.error)
        resets = found.limit.resets if found.limit else 0
        known = turn.cause if turn.stage is Stage.ERROR and not found.limit else ""
        return replace(
            moved(turn, Stage.ERROR),
            cause=known or cause,
            resets=resets,
        )
    if turn.stage is Stage.UNKNOWN or (turn.cause == causes.STOPPED and found.outcome == "done"):
        is_done = found.outcome == "done"
        return replace(moved(turn, Stage.DONE if is_done else Stage.INTERRUPTED), cause="")
    return turn
