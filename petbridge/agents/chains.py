"""`--after`: when the earlier agent has succeeded, bring its work and let the later turn go."""

from collections.abc import Awaitable, Callable

from petbridge.agents.holds import Holds
from petbridge.core.access import Refusal
from petbridge.core.agents import Agent
from petbridge.core.turns import Origin, Stage, Turn
from petbridge.flow.context import Context
from petbridge.flow.signals import any_of
from petbridge.flow.telling import tell_once
from petbridge.tasks import wording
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
        while True:
            changes = [self._table.changed.next(), self._holds.changed.next()]
            waiting = [turn for turn in self._table.open("", Stage.QUEUED) if turn.after]
            if waiting or self._tasks.scheduler.has_held_tasks:
                changes.append(self._roster.changed.next())
                self._tasks.journal.moved.fire()
            for turn in waiting:
                await self._attend(turn)
            await any_of(changes)

    async def _attend(self, turn: Turn) -> None:
        if turn.origin is Origin.TASK and (task := self._tasks.journal.store.find(turn.name)):
            self._tell_if_stranded(wording.as_queued(task), turn.agent, turn.after)
        if (record := self._roster.running(turn.agent)) is None:
            return
        self._tell_if_stranded(record.as_agent(), turn.agent, turn.after)
        if self._holds.earlier(turn.after).standing == "succeeded":
            try:
                await self._bring_work(turn)
                self._table.amend(turn, after="")
            except Refusal as refusal:
                release = f"`petbridge prompt {record.name} --release`"
                words = f"{refusal.message} {release} sends the prompt anyway."
                agent = record.as_agent()
                tell_once(self._context, agent, "ChainStranded", words, turn.agent, turn.after)

    def _tell_if_stranded(self, waiter: Agent, id: str, after: str) -> None:
        if (earlier := self._holds.earlier(after)).standing == "stopped":
            words = f"{waiter.name} waits for {earlier.name}, which was stopped before it finished."
            tell_once(self._context, waiter, "ChainStranded", words, id, after)
