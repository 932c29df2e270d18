"""One try at a landing: combine, commit, check the tree that would land, and move the branch."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress

import trio
from msgspec.structs import replace

from ding.errors import UserError
from ding.text import shorten
from petbridge.core import landings
from petbridge.core.access import Refusal
from petbridge.core.landings import Landing, Step
from petbridge.core.worktrees import Worktree
from petbridge.work import commands, landing, markers, planning, trees
from petbridge.work.commands import CommandFailed
from petbridge.work.git import MARK_VARIABLE, Git, printable
from petbridge.work.landing import OtherSide
from petbridge.work.making import Requester
from petbridge.work.moving import BranchMover, EditsInTheWay, SavedLanding
from petbridge.work.progress import Progress
from petbridge.work.projects import project_at
from petbridge.work.proposing import propose
from petbridge.work.reading import Work, read_work
from petbridge.work.service import Worktrees
from petbridge.work.wording import some_of

OUTPUT_LINES = 60


class Unfit(Exception):
    """The work cannot land as it is. `request` is a prompt that asks its agent to fix it."""

    def __init__(self, why: str, request: str, conflicts: Collection[str] = ()) -> None:
        super().__init__(why)
        self.request, self.conflicts = request, tuple(conflicts)


class Lander:
    """Takes a landing through its steps. A BranchMover carries out the last."""

    def __init__(
        self,
        worktrees: Worktrees,
        record: Landing,
        save: Callable[[Landing], Awaitable[None]],
        env: Mapping[str, str],
        progress: Progress,
    ) -> None:
        """`env` is the operator's environment. `save` writes the record to the disk."""
        self._worktrees, self._ledger, self._progress = worktrees, worktrees.ledger, progress
        self._env = {**env, MARK_VARIABLE: record.mark}
        self._saved = SavedLanding(worktrees.ledger, record, save)
        self._mover = BranchMover(worktrees, self._saved, self._env)

    @property
    def record(self) -> Landing:
        return self._saved.record

    @property
    def worktree(self) -> Worktree:
        return self._saved.worktree

    async def save_step(self, step: Step, **fields: object) -> None:
        await self._saved.save_step(step, **fields)

    async def attempt(self) -> str:
        """Returns a sentence on what was done. Raises Unfit, TargetMoved, and git's errors."""
        if self.record.is_merge:  # `petbridge merge`, which commits nothing.
            return await self._merge()
        if self.record.goes_by_merge:  # The commit conflicts with the user's uncommitted edits.
            return await self._land_by_merge()
        record = self.record
        async with self._worktrees.at_rest(self.worktree, record.name) as (worktree, work):
            await self._require_fit(work)
            target = await work.git.tree_of(tip := await self._saved.tip(work.git))
            if await work.onto(work.git, target) == (target, []):
                return f"Nothing to land: {record.name} has nothing that {record.into} lacks."
            await self.save_step(Step.CHECKING)
            user = landing.as_user(worktree.project, self._env)
            await user.run("var", "GIT_COMMITTER_IDENT")
            work, new = await self._combine(user, worktree, work, tip)
        try:
            await self._check(new)
        except Unfit:
            if self.will_fix and not self._progress.cancelled.is_set():
                await self._give_the_combination(work, tip, new)
            raise
        if record.pr:
            return await propose(self._ledger, self.record, user, work, (tip, new), self._progress)
        if self._progress.cancelled.is_set():
            raise UserError("it was cancelled")
        await self.save_step(Step.MOVING, old=tip, new=new, settles=work.settles)
        return await self.finish()

    async def finish(self) -> str:
        """Complete a landing that is at the step MOVING. Safe to repeat, as after a kill."""
        try:
            await self._mover.move_branch()
        except EditsInTheWay as error:
            if error.checkout != self.worktree.checkout:
                raise UserError(f"{error}. Commit them, and land again") from None
            if not self.will_fix:
                raise Unfit(str(error), "") from None
            await self.save_step(Step.QUEUED, goes_by_merge=True)
            return await self._land_by_merge()
        await self._mover.note_landed()
        edits = " Your edits are combined with it, and uncommitted." * self.record.goes_by_merge
        return f"Landed {self.record.name} on {self.record.into}, as {self.record.new[:9]}.{edits}"

    async def _land_by_merge(self) -> str:
        """Land the commit that was checked, once the agent has combined it with the user's edits.

        The combination goes only into the user's folder, so that their draft is never committed.
        """
        record, git = self.record, await Git.open(self.worktree.project, self.worktree)
        if (tip := await self._saved.tip(git)) != record.old:
            sides = [await git.tree_of(commit) for commit in (record.old, tip, record.new)]
            tree, conflicts = await trees.three_way(git, *sides)
            try:
                if conflicts:
                    raise _conflict(record.into, conflicts)
                user = landing.as_user(self.worktree.project, self._env)
                # After a rewrite of the branch, `record.new` has the commits that were removed.
                parents = [tip, record.new] if await git.is_ancestor(record.old, tip) else [tip]
                new = await landing.commit(user, tree, f"Merge {self.worktree.branch}", *parents)
                await self._check(new)
            except Unfit as unfit:
                # Another fix would be made in files that hold the user's draft.
                raise UserError(
                    f"{record.into} has moved, and now {unfit}. Take its work with "
                    f"`petbridge merge {record.name} --fix`"
                ) from None
            await self.save_step(self.record.step, old=tip, new=new)
        await self._merge()
        await self.save_step(Step.MOVING)
        return await self.finish()

    async def _require_fit(self, work: Work) -> None:
        if self.record.shown and not work.after.startswith(self.record.shown):
            raise UserError("its work has changed since you asked. Read its diff again")
        if marked := await markers.with_markers(work):
            paths = some_of(marked)
            raise Unfit(f"it has conflict markers in {paths}", landings.markers_request(paths))

    @property
    def will_fix(self) -> bool:
        return self.record.fix and self.record.fixes < landings.MAX_FIXES

    async def _combine(
        self, user: Git, worktree: Worktree, work: Work, tip: str
    ) -> tuple[Work, str]:
        """Commit the work. Returns the committed work, and the commit that would land."""
        git, target = work.git, await work.git.tree_of(tip)
        message = self.record.message or await _summary(self.record.name, work)
        tree, conflicts = await work.onto(git, target)
        to_fix = conflicts if self.will_fix else []
        if to_fix and (drafts := await landing.on_drafts(worktree, work, tip, to_fix)):
            raise UserError(
                f"its work in {some_of(drafts)} may build on edits that you have not committed. "
                f"Commit them, or take its work with `petbridge merge {self.record.name} --fix`"
            )
        if self.will_fix or not conflicts:
            work = await self._commit(worktree, work, message)
            tree, conflicts = await work.onto(git, target)
        if not conflicts:
            return work, await landing.commit_to_land(user, worktree, work, tip, tree, message)
        if self.will_fix:
            assert work.settles
            tree, commit = await markers.fully_marked(work, target, tree, conflicts), ""
            if await landing.can_merge(worktree, work, tip):
                # The merge commit takes the target's side of each conflict. The agent's side stays
                # in its files, uncommitted.
                both = await trees.three_way_or_theirs(git, work.before, work.after, target)
                said = f"Merge {self.record.into} into {worktree.branch}"
                commit = await landing.commit(user, both, said, work.settles.head, tip)
            await self._hand_back(worktree, work, OtherSide(tree, target, commit))
        raise _conflict(self.record.into, conflicts)

    async def _hand_back(self, worktree: Worktree, work: Work, side: OtherSide) -> None:
        # Clear `shown` first, or a restarted hub would refuse the files that this changes.
        await self.save_step(self.record.step, shown="")
        await landing.hand_back(self._ledger, worktree, work, side)

    async def _commit(self, worktree: Worktree, work: Work, message: str) -> Work:
        """Commit the work and read it again, since a git hook may have changed the files."""
        if not (paths := await landing.stage_all(worktree, work)):
            return work
        self._progress.say(f"Committing {shorten(some_of(paths), 200)}")
        command = ["git", "commit", "--quiet", f"--message={message}"]
        try:
            await self._run(
                "`git commit`", command, landing.as_user(worktree.path, self._env), worktree
            )
        except Unfit:
            await (await Git.open(worktree.path, worktree)).run("reset", "--quiet")
            raise
        work = await read_work(worktree, self._ledger.places(worktree), find_strays=False)
        await self.save_step(Step.CHECKING, shown=work.after)
        return work

    async def _run(self, what: str, command: list[str], user: Git, worktree: Worktree) -> None:
        seconds = (await project_at(self._ledger.home, worktree.project)).timeout
        first_line, env = self._progress.count, user.env | worktree.variables()
        try:
            await commands.run(what, command, user.top, env, seconds, self._progress)
        except CommandFailed as error:
            output = self._progress.since(first_line)[-OUTPUT_LINES:]
            other = self.record.into if worktree.id == self.record.scratch else ""
            request = landings.failure_request(
                error.summary[0].upper() + error.summary[1:], output, other
            )
            raise Unfit(error.summary, request) from None

    async def _check(self, new: str) -> None:
        worktree, say = self.worktree, self._progress.say
        check = (await project_at(self._ledger.home, worktree.project)).check
        if not (check and self.record.checks):
            unset = (
                "No check is set, so nothing is checked. `petbridge project --check CMD` sets one."
            )
            return say("Not checked, as you asked." if check else unset)
        planned = await planning.plan(self._ledger.home, worktree.project, "landing", base=new)
        scratch = replace(planned, is_task=True, is_scratch=True)
        await self.save_step(Step.CHECKING, scratch=scratch.id)
        try:
            maker = Requester(is_person=True, env=self._env, progress=self._progress)
            async with self._worktrees.entering(scratch, maker) as scratch:
                say(f"Running the check: {check}")
                user = landing.as_user(scratch.path, self._env)
                await self._run(f"the check `{check}`", ["/bin/sh", "-c", check], user, scratch)
        finally:
            with trio.CancelScope(shield=True):
                await self.clear_scratch()
        return say("The check passed.")

    async def _give_the_combination(self, work: Work, tip: str, new: str) -> None:
        """Puts the tree that failed the check in the agent's worktree, for the agent to fix."""
        async with self._worktrees.at_rest(self.worktree, self.record.name) as (worktree, now):
            if (now.after, now.settles) != (work.after, work.settles):
                raise UserError("the check failed, and its work has changed since. Land it again")
            commit = new if await landing.can_merge(worktree, work, tip) else ""
            side = OtherSide(await work.git.tree_of(new), await work.git.tree_of(tip), commit)
            await self._hand_back(worktree, work, side)

    async def clear_scratch(self) -> None:
        await commands.end_marked(self.record.mark, self.record.at)
        if scratch := self._worktrees.table.get(self.record.scratch):
            with suppress(Refusal):
                await self._worktrees.discard(scratch, "the check", force=True)
                await self._worktrees.forget(scratch)

    async def _merge(self) -> str:
        async with self._worktrees.at_rest(self.worktree, self.record.name) as (worktree, work):
            await self._require_fit(work)
            ours = await landing.users_side(worktree, work)
            tree, conflicts = await work.onto(work.git, ours)
            if conflicts:
                if self.will_fix:
                    tree = await markers.fully_marked(work, ours, tree, conflicts)
                    await self._hand_back(worktree, work, OtherSide(tree, ours))
                raise _conflict("the user's own folder", conflicts)
        merged = await self._worktrees.merge(
            worktree, self.record.name, force=False, shown=work.after
        )
        for file in merged.files:
            self._progress.say(f"{file.change} {file.path}")
        onto = f"on {merged.branch}" if merged.branch else "which is on no branch"
        return f"Merged {merged.name} into {merged.workspace}, {onto}. Review and commit."


def _conflict(other: str, paths: Collection[str]) -> Unfit:
    names = [printable(path) for path in paths]
    request = landings.conflict_request(other, some_of(names))
    return Unfit(f"it conflicts with {other} in {some_of(names)}", request, names[:100])


async def _summary(name: str, work: Work) -> str:
    """The default commit message. It names only files, since the conversation is private."""
    assert work.settles
    found = await trees.differences(work.git, work.settles.head, work.after)
    paths = [printable(each.path) for each in found] or await work.paths()
    more = f" and {len(paths) - 3} more" if len(paths) > 3 else ""
    return shorten(f"{name}: change {', '.join(paths[:3])}{more}", 200)
