"""Finding out whether one agent's deliveries have arrived, and recording the answer."""

from collections.abc import Callable
from contextlib import suppress

import trio

from ding.errors import UserError
from petbridge.connectors import registry
from petbridge.connectors.channel import Outcome, Refused, Taken, Uncertain
from petbridge.core.ids import time_of
from petbridge.core.sightings import received
from petbridge.core.turns import Stage, Turn, moved
from petbridge.turns.channels import attempt
from petbridge.turns.endings import outcome_by_transcript
from petbridge.turns.notices import Notices
from petbridge.turns.queue import Queue
from petbridge.turns.reach import Reach
from petbridge.witness.turns import located


class Receipts:
    def __init__(
        self, queue: Queue, reach: Reach, notices: Notices, ledger_changed: Callable[[], None]
    ) -> None:
        self._queue, self._table, self._reach = queue, queue.table, reach
        self._notices, self._ledger_changed = notices, ledger_changed
        # By turn id: the channel and the agent's moment at the last `recall` of that turn.
        self._recalled: dict[str, object] = {}
        # The ids of sent prompts whose arrival the transcript neither confirms nor rules out.
        self._unclear: set[str] = set()

    def has_asked(self, turn: Turn) -> bool:
        return turn.id in self._recalled

    async def recall(self, turn: Turn) -> None:
        """Asks the transcript or the channel what became of a turn that is still sent."""
        if await self._settle_by_transcript(turn):
            return
        live = self._reach.channel(turn.channel)
        occasion = (live, self._reach.record.case.moment)
        if live and self._recalled.get(turn.id) != occasion:
            self._recalled[turn.id] = occasion
            await self.settle(turn, await attempt(live.recall, turn.attempt))
            # Drop a notice whose outcome is unknown. Its mail stays unconfirmed in the ledger.
            if not turn.is_prompt and (sent := self._still_sent(turn)):
                self._queue.withdraw(sent)
        if not self._still_sent(turn):
            self._recalled.pop(turn.id, None)

    async def settle(self, turn: Turn, outcome: Outcome) -> None:
        """Records a delivery's outcome. An uncertain outcome leaves the turn as sent."""
        if not isinstance(outcome, Taken | Refused):
            return
        if not turn.is_prompt:
            await self._notices.settle(turn.at, taken=isinstance(outcome, Taken))
            self._ledger_changed()
        if (sent := self._still_sent(turn)) is None:
            return
        if isinstance(outcome, Taken):
            typed = self._table.typed_since(sent.agent, time_of(sent.attempt))
            taken, seen = received(sent, outcome.turn, typed)
            self._table.delete(seen, in_its_place=taken) if seen else self._table.save(taken)
        elif turn.is_prompt:
            self._table.save(moved(sent, Stage.QUEUED))
        else:
            self._queue.withdraw(sent)

    async def note_turn_began(self) -> None:
        """Does the prompt hook's work in the ledger, since a channel may report in its place.

        Not for an agent that starts with a prompt: its SessionStart hook is still to come, and
        would list the mail that this turn has announced.
        """
        connector = registry.find(self._reach.record.source)
        if not (connector and connector.starts_with_a_prompt):
            with suppress(UserError, OSError):  # The delivery itself has succeeded.
                await self._notices.note_turn_began()

    def _still_sent(self, turn: Turn) -> Turn | None:
        now = self._table.get(turn.id)
        return now if now and now.stage is Stage.SENT else None

    async def _settle_by_transcript(self, turn: Turn) -> bool:
        """Checks the transcript for a prompt sent before a resume, which its channel forgot.

        Returns whether that settled the prompt.
        """
        record, sent = self._reach.record, time_of(turn.attempt)
        if not (turn.is_prompt and sent < record.first) or turn.id in self._unclear:
            return False
        text = await self._queue.text(turn.id)
        asked = turn if turn.conversation else located(turn, record), text
        outcome = await trio.to_thread.run_sync(outcome_by_transcript, *asked, record.first)
        if outcome is None:
            return False
        if isinstance(outcome, Uncertain):
            self._unclear.add(turn.id)
        await self.settle(turn, outcome)
        return turn.id not in self._unclear
