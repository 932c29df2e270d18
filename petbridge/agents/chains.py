"""`--after`: when the earlier agent has succeeded, bring its work and let the later turn go."""

from collections.abc import Awaitable, Callable

from petbridge.agents.holds import Holds
from petbridge.core.access import Refusal
from petbridge.core.turns import Stage, Turn
from petbridge.flow.context import Context
from petbridge.flow.signals import any_of
from petbridge.flow.telling import tell_once
from petbridge.tasks.service import Tasks
from petbridge.witness.roster import Roster


class Chains:
    def __init__(
        self,
        context: Context,
        roster: Roster,
        holds: Holds,
        tasks: Tasks,
        bring_work: Callable[[Turn], Awaitable[None]],
    ) -> None:
        self._context, self._table, self._roster = context, context.turns, roster
        self._holds, self._tasks, self._bring_work = holds, tasks, bring_work

    async def run(self) -> None:
        signals = (self._table.changed, self._holds.changed, self._tasks.journal.changed)
        while True:
            changes = [signal.next() for signal in signals]
            waiting = [turn for turn in self._table.open("", Stage.QUEUED) if turn.after]
            if waiting or self._tasks.scheduler.has_held_tasks:
                changes.append(self._roster.changed.next())
                self._tasks.journal.moved.fire()
            for turn in waiting:
                await self._attend(turn)
            await any_of(changes)

    async def _attend(self, turn: Turn) -> None:
        earlier, record = self._holds.earlier(turn.after), self._roster.running(turn.agent)
        words = ""
        if earlier.standing == "succeeded" and record:
            try:
                await self._bring_work(turn)
                self._table.amend(turn, after="")
            except Refusal as refusal:
                release = f"`petbridge prompt {record.name} --release`"
                words = f"{refusal.message} {release} sends the prompt anyway."
        elif earlier.standing == "stopped" and record:
            words = f"{record.name} waits for {earlier.name}, which was stopped before it finished."
        if record and words:
            tell_once(
                self._context, record.as_agent(), "ChainStranded", words, turn.agent, turn.after
            )
