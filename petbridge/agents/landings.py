"""The queue of landings. Each goes on without its caller, and after a restart of the hub."""

import os
import secrets
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

import msgspec
import trio
from msgspec.structs import replace

from ding.errors import UserError
from petbridge.agents.holds import Holds
from petbridge.connectors.environment import agent_marks
from petbridge.core import causes, landings
from petbridge.core.access import Refusal, refused
from petbridge.core.agents import State
from petbridge.core.landings import OVER, Landing, Step
from petbridge.core.turns import ENDED, Stage, Turn
from petbridge.core.witnesses import BUSY
from petbridge.core.worktrees import Worktree
from petbridge.flow.context import Context
from petbridge.flow.signals import Signal, any_of
from petbridge.flow.telling import tell_once, unlisted
from petbridge.store.database import StorageError, get_fact, set_fact
from petbridge.turns.service import Deliveries
from petbridge.witness.roster import Roster
from petbridge.witness.waiting import Jobs, keep_running
from petbridge.work.lander import Lander, Unfit
from petbridge.work.moving import TargetMoved
from petbridge.work.progress import Progress
from petbridge.work.service import Worktrees, refusing

# How often a landing starts again because someone else has committed to its branch.
_MAX_TRIES = 10
_RETRY_SECONDS = 2
_CANCELLED = "cancelled landings"


class Landings:
    def __init__(
        self,
        context: Context,
        roster: Roster,
        deliveries: Deliveries,
        worktrees: Worktrees,
        holds: Holds,
        ended: Callable[[str], None],
    ) -> None:
        """`ended` is called with the worktree's id when a landing is over."""
        self._context, self._roster, self._deliveries = context, roster, deliveries
        self._worktrees, self._holds, self._ended = worktrees, holds, ended
        rows = context.db.execute("SELECT body FROM landings ORDER BY rowid")
        # The latest landing, by worktree id. `_progress` and `_followers` are by the landing's id.
        self._latest = {
            r.worktree: r for r in (msgspec.json.decode(b, type=Landing) for (b,) in rows)
        }
        self._progress: defaultdict[str, Progress] = defaultdict(Progress)
        for id in get_fact(context.db, _CANCELLED, list[str]()):
            self._progress[id].cancelled.set()
        self._followers: Counter[str] = Counter()
        # The operator's environment, by worktree id. It holds secrets, so it is not stored, and
        # after a restart the hub's own is used.
        self._environments: dict[str, Mapping[str, str]] = {}
        self._queues: defaultdict[str, trio.StrictFIFOLock] = defaultdict(trio.StrictFIFOLock)
        self._changed = Signal()

    def of(self, worktree: str) -> Landing | None:
        return self._latest.get(worktree)

    def require_none(self, worktree: Worktree) -> None:
        if (landing := self.of(worktree.id)) and landing.step not in OVER:
            raise refused(
                f"{landing.name} is being landed. Wait for that, or end it with "
                f"`petbridge land {landing.name} --cancel`."
            )

    async def begin(
        self, asked: Landing, worktree: Worktree, env: Mapping[str, str] | None
    ) -> Landing:
        """Queue a landing and save it to the disk, or return the one that is already under way."""
        if (known := self.of(worktree.id)) and known.step not in OVER:
            return known
        with refusing(f"Cannot land {asked.name}"):
            async with self._worktrees.at_rest(worktree, asked.name) as (worktree, work):
                into = asked.into or worktree.target
                if not asked.is_merge and (
                    into == worktree.branch or not await work.git.tip_of(into)
                ):
                    raise UserError(
                        f"there is no branch {into} to land it on. Name one with --into"
                    )
                if not work.after.startswith(asked.shown):
                    raise UserError("its work has changed since that diff. Read it again")
        if (known := self.of(worktree.id)) and known.step not in OVER:
            return known
        self._progress.pop(known.id if known else "", None)
        if env:
            self._environments[worktree.id] = env
        record = replace(asked, into=into, shown=work.after, mark=secrets.token_hex(8))
        await self._save(record)
        return record

    async def follow(self, record: Landing, count: int, seconds: float) -> tuple[Landing, Progress]:
        """Wait up to `seconds` until the landing has more than `count` lines, or is over."""
        progress = self._progress[record.id]
        self._followers[record.id] += 1
        try:
            with trio.move_on_after(seconds):
                async for _ in progress.changed:
                    if progress.count != count or self._latest[record.worktree].step in OVER:
                        break
        finally:
            self._followers[record.id] -= 1
        return self._latest[record.worktree], progress

    def cancel(self, record: Landing) -> None:
        """Stores the cancellation, since the hub may be killed before the landing ends."""
        self._progress[record.id].cancelled.set()
        with suppress(StorageError), self._context.db.transaction():
            ids = [id for id in self._jobs() if self._progress[str(id)].cancelled.is_set()]
            set_fact(self._context.db, _CANCELLED, ids)

    async def run(self) -> None:
        await self._worktrees.recovered.wait()
        await keep_running(self._jobs, self._changed)

    def _jobs(self) -> Jobs:
        under_way = (each for each in self._latest.values() if each.step not in OVER)
        return {each.id: partial(self._see_through, each.worktree) for each in under_way}

    async def _save(self, record: Landing) -> None:
        db = self._context.db
        with db.transaction():
            db.execute("DELETE FROM landings WHERE worktree NOT IN (SELECT id FROM worktrees)")
            row = record.worktree, msgspec.json.encode(record)
            db.execute(
                "INSERT INTO landings VALUES (?1, ?2) ON CONFLICT DO UPDATE SET body = ?2", row
            )
        with trio.CancelScope(shield=True):
            await db.sync()
        self._latest[record.worktree] = record
        self._changed.fire()

    def environment(self, worktree: Worktree) -> Mapping[str, str]:
        own = {**os.environ, "PATH": worktree.search_path or os.environ.get("PATH", os.defpath)}
        given, marks = self._environments.get(worktree.id, own), agent_marks()
        return {name: value for name, value in given.items() if name not in marks}

    async def _see_through(self, id: str) -> None:
        while (record := self._latest[id]).step not in OVER:
            worktree, progress = self._worktrees.table.get(id), self._progress[record.id]
            env = self.environment(worktree) if worktree else {}
            lander = Lander(self._worktrees, record, self._save, env, progress)
            with suppress(StorageError):
                return await self._conclude(lander, worktree, progress)
            await trio.sleep(_RETRY_SECONDS)
        return None

    async def _conclude(
        self, lander: Lander, worktree: Worktree | None, progress: Progress
    ) -> None:
        what = f"Cannot {'merge' if lander.record.is_merge else 'land'} {lander.record.name}"
        step, more = Step.FAILED, dict[str, object]()
        try:
            with refusing(what):
                step, outcome = Step.LANDED, await self._keep_trying(lander, progress)
        except Unfit as unfit:
            hint = "" if lander.record.fix else " With --fix, it goes back to the agent."
            outcome = f"{what}: {unfit}. Nothing has moved.{hint}"
            more = {"conflicts": unfit.conflicts, "is_fixable": True}
        except Refusal as refusal:
            outcome = refusal.message
        if (
            step is Step.FAILED
            and progress.cancelled.is_set()
            and lander.record.step is not Step.MOVING
        ):
            step, outcome, more = (
                Step.CANCELLED,
                f"The landing of {lander.record.name} was cancelled.",
                {},
            )
        if worktree and step is Step.LANDED and not (lander.record.pr or worktree.is_task):
            await self._worktrees.remove_if_unused(worktree)
        with trio.CancelScope(shield=True):
            last = self._context.turns.numbered(lander.record.agent, lander.record.through)
            if step is Step.LANDED and last:
                self._context.turns.amend(last, is_reviewed=bool(last.ended))
            await lander.save_step(step, outcome=outcome, **more)
            if step is not Step.CANCELLED and not self._followers[lander.record.id]:
                self._tell(lander.record)
            # Drop the operator's environment, which holds secrets, unless a pull request needs it.
            if not (worktree and (worktree.pull_request or lander.record.pr)):
                self._environments.pop(lander.record.worktree, None)
            progress.end()
            self._ended(lander.record.worktree)

    async def _keep_trying(self, lander: Lander, progress: Progress) -> str:
        await lander.clear_scratch()
        for _ in range(_MAX_TRIES + landings.MAX_FIXES):
            if lander.record.step is Step.FIXING:
                await self._until_fixed(lander.record, progress)
            queue = self._queues[lander.worktree.project]
            if queue.locked():
                progress.say("Waiting for the landings before it.")
            try:
                async with queue:
                    return await self._attempt(lander, progress)
            except TargetMoved:
                progress.say(f"{lander.record.into} has moved meanwhile. Trying again.")
            except Unfit as unfit:
                if progress.cancelled.is_set() or not lander.will_fix:
                    raise
                await self._ask_to_fix(lander, unfit, progress)
        raise UserError(f"{lander.record.into} keeps moving. Land it again later")

    async def _attempt(self, lander: Lander, progress: Progress) -> str:
        if lander.record.step is Step.MOVING:
            try:
                return await lander.finish()
            except TargetMoved:
                pass
        self._require_only_the_fix(lander.record)
        last = self._context.turns.latest(lander.record.agent)
        await lander.save_step(
            Step.QUEUED, has_moved_files=False, through=last.number if last else 0
        )
        if progress.cancelled.is_set():
            raise UserError("it was cancelled")
        return await lander.attempt()

    async def _ask_to_fix(self, lander: Lander, unfit: Unfit, progress: Progress) -> None:
        record, name = self._roster.running(lander.record.agent), lander.record.name
        if record is None:
            raise UserError(
                f"{unfit}, and it is not running. `petbridge resume {name}`, then try again"
            )
        await lander.save_step(Step.FIXING, fixes=lander.record.fixes + 1, shown="")
        tries = f"{lander.record.fixes} of {landings.MAX_FIXES}"
        progress.say(f"{name} is asked to fix this ({tries}): {unfit}.")
        await self._deliveries.prompt(
            record.key, unfit.request, lander.record.fix_id, is_urgent=True
        )

    async def _until_fixed(self, landing: Landing, progress: Progress) -> None:
        """Wait until the turn that fixes the work is done, and its agent is idle.

        Returns at once if there is no such turn, as when the hub was killed before queuing it.
        """
        said = ""
        signals = self._context.turns.changed, self._roster.changed, self._holds.changed
        while True:
            changes = [*(signal.next() for signal in signals), progress.cancelled]
            turn = self._fix_of(landing)
            if progress.cancelled.is_set():
                with suppress(UserError):
                    self._deliveries.withdraw(landing.fix_id)
                raise UserError("it was cancelled")
            if turn is None or (why := self._why_unfinished(turn, landing.name)) is None:
                return
            if why not in ("", said):
                progress.say(why)
            said = why
            await any_of(changes)

    def _fix_of(self, landing: Landing) -> Turn | None:
        """Returns the latest fix's turn, or its continuation if a usage limit cut it short."""
        turn = self._context.turns.get(landing.fix_id)
        while turn and turn.sequel:
            turn = self._context.turns.get(turn.sequel)
        return turn

    def _require_only_the_fix(self, landing: Landing) -> None:
        """Refuse if a later turn may have changed files. A fix clears `shown`, which would tell."""
        fix = None if landing.shown else self._fix_of(landing)
        later = self._context.turns.begun(fix.agent, fix.number) if fix else []
        if any(not turn.afterwards or turn.before != turn.afterwards for turn in later):
            raise UserError("it has done other work since the fix. Read its diff again")

    def _why_unfinished(self, fix: Turn, name: str) -> str | None:
        """None once the fix is over, or else what to tell the user meanwhile. Raises UserError."""
        table, record = self._context.turns, self._roster.running(fix.agent)
        if fix.agent in self._holds.handoffs:
            return f"{name} is being handed off."
        is_busy = record and (
            record.case.state in BUSY or table.open(record.id, Stage.SENT, Stage.TAKEN)
        )
        later = table.begun(fix.agent, fix.number) if fix.number else []
        if fix.stage is Stage.DONE and not (is_busy or any(t.is_open for t in (fix, *later))):
            return None
        has_ended = fix.stage in (*ENDED, Stage.WITHDRAWN) and not fix.is_open
        if record and has_ended and fix.cause == causes.LIMIT:
            return f"{name} has hit a usage limit. The landing waits until it has gone on."
        if record is None or (has_ended and fix.stage is not Stage.DONE):
            raise UserError("the turn that was to fix it did not finish")
        is_asking = record.case.state is State.WAITING
        return f"{name} is waiting for you. See `petbridge requests`." if is_asking else ""

    def _tell(self, landing: Landing) -> None:
        record = self._roster.running(landing.agent)
        agent = record.as_agent() if record else unlisted(landing.name)
        # A failure's message may quote a program's output, which only the operator may see.
        is_landed = landing.step is Step.LANDED
        words = landing.outcome if is_landed else f"{landing.name} did not land."
        tell_once(
            self._context,
            agent,
            "Landing",
            words,
            landing.id,
            status="completed" if is_landed else "error",
        )
