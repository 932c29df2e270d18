"""The facts for the rule in core/holds.py: failures, accounts' limits, and who waits for whom."""

import hashlib
import os
from collections import defaultdict
from contextlib import suppress

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ding.errors import UserError
from ding.text import shorten
from petbridge.agents.accounts import Account, account_in
from petbridge.agents.directory import Directory
from petbridge.agents.runs import Runs
from petbridge.connectors import history, registry
from petbridge.core import causes, holds
from petbridge.core.holds import Earlier, Facts, Hold, Limit, Reason
from petbridge.core.turns import Stage, Turn
from petbridge.core.witnesses import BUSY
from petbridge.core.worktrees import Phase
from petbridge.flow.context import Context
from petbridge.flow.signals import Signal
from petbridge.store.database import StorageError, get_fact, set_fact
from petbridge.tasks.states import TaskStatus
from petbridge.tasks.store import Store
from petbridge.witness.roster import Roster

# The prefix of a task's id, in fields that could also hold an agent's id.
TASK = "task:"


class Handoff(Struct, frozen=True):
    """A hand-off that is under way: what it takes to undo it."""

    name: str
    kept_as: str
    was_running: bool
    at: float


class Holds:
    def __init__(self, context: Context, roster: Roster, runs: Runs, directory: Directory) -> None:
        # Fired when a limit or a hand-off begins, changes or ends.
        self.changed = Signal()
        # By account.
        self.limits = msgspec.convert(get_fact(context.db, "limits", {}), dict[str, Limit])
        # By the agent's id.
        self.handoffs = msgspec.convert(get_fact(context.db, "handoffs", {}), dict[str, Handoff])
        self._db, self._table, self._tasks = context.db, context.turns, Store(context.db)
        self._roster, self._runs, self._directory = roster, runs, directory
        self._worktrees = context.worktrees

    def of(self, turn: Turn) -> Hold | None:
        last = self._table.last_result(turn.agent)
        earlier = self.earlier(turn.after) if turn.after else None
        if earlier and earlier.standing == "succeeded":
            # Keep holding until agents/chains.py has brought the earlier work and cleared `after`.
            earlier = earlier._replace(standing="working")
        facts = Facts(
            self._directory.name_of(turn),
            last if last and last.stage is Stage.ERROR else None,
            self.limit_of(turn.agent),
            earlier,
            turn.agent in self.handoffs,
        )
        return holds.hold_of(turn, facts, self._roster.now())

    def of_task(self, turn: Turn, follows_a_limit: bool) -> Hold | None:
        """Returns the hold on a task's queued attempt, from `after`, `at` or a usage limit."""
        limit, now = self.limits.get(self.account_of_worker(turn.source)), self._roster.now()
        if limit and follows_a_limit and now >= limit.retry:
            return None
        earlier = self.earlier(turn.after) if turn.after else None
        return holds.hold_of(turn, Facts(turn.name, None, limit, earlier), now)

    def account_of_worker(self, vendor: str) -> str:
        """A worker runs with the hub's own account. Empty if its vendor is not known."""
        connector = registry.find(vendor)
        return _key(connector.name, account_in(os.environ, connector)) if connector else ""

    def account_of(self, agent: str) -> str:
        if agent.startswith(TASK) and (attempt := self._table.latest(agent)):
            return self.account_of_worker(attempt.source)
        record, run = self._roster.running(agent), self._runs.of_agent(agent)
        source = record.source if record else run.source if run else ""
        return _key(source, run.account if run else None)

    def limit_of(self, agent: str) -> Limit | None:
        return self.limits.get(self.account_of(agent)) if self.limits else None

    def windows(self) -> list[tuple[str, str, float | None, float]]:
        """Returns each usage window as (account name, window, percent used, reset time)."""
        by_account = defaultdict(list)
        for record in sorted(self._roster.records.values(), key=lambda record: record.seen):
            by_account[self.account_of(record.id)].append(record)
        found: dict[tuple[str, str], tuple[float, float]] = {}
        for account, records in by_account.items():
            name = f"{records[0].source} ({shorten(', '.join(r.name for r in records), 60)})"
            for usage in filter(None, (record.usage for record in records)):
                windows = zip(
                    ("5-hour", "weekly"),
                    (usage.five_hour, usage.seven_day),
                    usage.resets or (0, 0),
                    strict=True,
                )
                found |= {
                    (name, window): (used, float(at))
                    for window, used, at in windows
                    if used is not None
                }
            if limit := self.limits.get(account):
                found[name, limit.window or "usage"] = 100.0, limit.resets
        now = self._roster.now()
        return [(*key, used, at) for key, (used, at) in found.items() if not 0 < at < now]

    def set_limit(self, account: str, limit: Limit | None) -> None:
        """Set or clear an account's limit.

        This takes effect even if a full disk cannot store it.
        """
        self.limits = {key: each for key, each in (self.limits | {account: limit}).items() if each}
        self.changed.fire()
        with suppress(StorageError), self._db.transaction():
            set_fact(self._db, "limits", self.limits)

    def set_handoff(self, agent: str, handoff: Handoff | None) -> None:
        """Raises StorageError, but a hand-off that is over stops holding anything even then."""
        others = self.handoffs = {id: each for id, each in self.handoffs.items() if id != agent}
        self.changed.fire()
        stored = others | {agent: handoff} if handoff else others
        with self._db.transaction():
            set_fact(self._db, "handoffs", stored)
        self.handoffs = stored

    def note_try(self, turn: Turn) -> None:
        """Count a task's attempt as a retry of its account's limit, which postpones the next."""
        if limit := self.limit_of(turn.agent):
            self.set_limit(self.account_of(turn.agent), holds.tried(limit, self._roster.now()))

    def note_ending(self, turn: Turn, found: history.Turn | None) -> None:
        """Record a limit if the turn ran into one. Clear it if a later turn was done."""
        if turn.cause == causes.LIMIT and turn.source:
            account, told = self.account_of(turn.agent), found.limit if found else None
            window, resets = (told.window, told.resets) if told else ("", 0.0)
            self.set_limit(
                account, holds.reached(self.limits.get(account), window, resets, turn.ended)
            )
        elif (
            turn.stage is Stage.DONE
            and (limit := self.limit_of(turn.agent))
            and turn.began >= limit.hit
        ):
            self.set_limit(self.account_of(turn.agent), None)

    def earlier(self, id: str) -> Earlier:
        if id.startswith(TASK):
            name = id.removeprefix(TASK)
            status = self._tasks.latest(name).status if self._tasks.has(name) else None
            return Earlier(name, _TASK_STANDINGS.get(status, "working"))
        record, latest = self._roster.running(id), self._table.last_work(id)
        name = self._directory.name_of_agent(id)
        waiting = [turn for turn in self._table.open(id) if turn.is_prompt or turn.number]
        is_done = latest and latest.stage is Stage.DONE
        if handoff := self.handoffs.get(id):
            return Earlier(handoff.name, "working")
        if record is None:
            return Earlier(name, "succeeded" if is_done and not waiting else "stopped")
        if latest and latest.stage is Stage.ERROR and latest.cause != causes.LIMIT:
            has_new_prompt = any(turn.at > latest.ended for turn in waiting)
            if not (has_new_prompt or (latest.is_released and waiting)):
                return Earlier(name, "failed")
        is_over = is_done and not waiting and record.case.state not in BUSY
        return Earlier(name, "succeeded" if is_over else "working")

    def folder_of(self, id: str) -> str:
        """Returns the folder with an earlier agent's or task's work.

        If its worktree was merged and removed, that is the checkout that it was merged into.
        """
        folder = latest.folder if (latest := self._table.latest(id)) else ""
        worktree = self._worktrees.containing(os.path.realpath(folder)) if folder else None
        return worktree.checkout if worktree and worktree.phase is Phase.ABSENT else folder

    def resolve(self, name: str, waiter: str = "") -> str:
        """The id that an `--after NAME` stands for. Raises UserError, and Refusal."""
        if not (id := self._directory.find(name).id):
            raise UserError(f"{name} has no turns on this host, so nothing can wait for it.")
        if waiter in self._awaited_by(id):
            raise UserError(f"That would wait for ever: {name} cannot finish before this does.")
        return id

    def release(self, agent: str) -> int:
        """Release the agent's prompts that wait for a person, and retry its usage limit at once.

        Returns how many prompts that affects.
        """
        queued = [turn for turn in self._table.open(agent, Stage.QUEUED) if turn.is_prompt]
        reasons = [hold.reason for hold in map(self.of, queued) if hold]
        if (last := self._table.last_result(agent)) and last.stage is Stage.ERROR:
            self._table.save(replace(last, is_released=True))
        for turn in queued:
            if turn.after and self.earlier(turn.after).standing != "working":
                self._table.save(replace(turn, after=""))
        if limit := self.limit_of(agent):
            self.set_limit(self.account_of(agent), replace(limit, retry=self._roster.now()))
        return sum(reason not in (Reason.AT, Reason.AFTER) for reason in reasons)

    def _awaited_by(self, id: str) -> set[str]:
        """Returns `id` and every id that its queue waits for, directly or indirectly."""
        found, unvisited = set(), [id]
        while unvisited:
            if (each := unvisited.pop()) and each not in found:
                found.add(each)
                unvisited += [turn.after for turn in self._table.open(each, Stage.QUEUED)]
        return found


_TASK_STANDINGS: dict[TaskStatus | None, holds.Standing] = {
    TaskStatus.COMPLETED: "succeeded",
    TaskStatus.FAILED: "failed",
    TaskStatus.CANCELLED: "stopped",
    None: "stopped",
}


def _key(source: str, account: Account | None) -> str:
    digest = hashlib.sha256(msgspec.json.encode(account or Account(), order="sorted"))
    return f"{source}:{digest.hexdigest()[:12]}"
