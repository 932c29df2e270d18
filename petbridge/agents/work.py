"""The worktree that `start --worktree` gives an agent: making, merging and discarding it."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import trio
from msgspec import Struct
from msgspec.structs import replace

from petbridge.agents.directory import refused
from petbridge.store.database import transaction
from petbridge.tasks.wording import some_of
from petbridge.worktrees import trees, worktree
from petbridge.worktrees.git import Git, GitError
from petbridge.worktrees.merge import Conflict, merge
from petbridge.worktrees.trees import ChangedFile, Diff
from petbridge.worktrees.worktree import Work, Worktree


class Made(Struct, frozen=True):
    # The folder that it was made from, and the one in it that stands for that.
    workspace: str
    cwd: str
    worktree: Worktree
    # The commit that it was made at.
    start: str | None
    # Its work is in the workspace, and only its removal is left to do.
    merged: bool = False


class Merged(Struct, kw_only=True):
    ok: bool = True
    name: str
    workspace: str
    files: list[ChangedFile] = []
    # What git ignores is not merged. While there is any, the worktree is kept unless forced.
    ignored: list[str] = []
    # The worktree's folder, if it was kept.
    kept: str | None = None


class Worktrees:
    def __init__(self, db: sqlite3.Connection, home: Path) -> None:
        self._db, self._home = db, home
        self._one_at_a_time = trio.Lock()

    def names(self) -> list[str]:
        return [name for (name,) in self._db.execute("SELECT name FROM agent_worktrees")]

    async def add(self, name: str, workspace: str) -> Made:
        if not await self.remove_if_unused(name):
            raise refused(
                f"An earlier {name} left work in {self._require(name).worktree.path}. Take it with "
                f"`petbridge merge {name}`, delete it with `petbridge discard {name}`, resume that "
                "agent, or choose another name."
            )
        with _refusing(f"Cannot make a worktree of {workspace}"):
            planned, cwd = await worktree.plan(workspace, self._home, name)
            made = Made(
                workspace, cwd, planned, await (await Git.open(workspace)).commit_of("HEAD")
            )
            self._save(name, made)
            await worktree.add(workspace, planned)
            # The caller's folder may hold nothing that is committed.
            await trio.Path(cwd).mkdir(parents=True, exist_ok=True)
        return made

    async def remove_if_unused(self, name: str) -> bool:
        """Whether the name has no worktree now."""
        if (made := self._find(name)) is None:
            return True
        with _refusing(f"Cannot remove the earlier worktree of {name}"):
            # A branch whose folder was deleted may have commits, so it is left to the user.
            if await trio.Path(made.worktree.path).exists():
                if not await worktree.is_unused(made.worktree, made.start or ""):
                    return False
                await worktree.remove(made.workspace, made.worktree)
        self._save(name, None)
        return True

    async def diff(self, name: str) -> Diff:
        made = self._require(name)
        with _refusing(f"Cannot show the diff of {name}"):
            work = await _work(made)
            found = await trees.diff(await Git.open(made.workspace), work.before, work.after)
        return replace(found, ignored=work.ignored)

    async def merge(self, name: str, *, force: bool) -> Merged:
        """Its agent must have ended. `force` removes the worktree even with ignored files in it."""
        async with self._one_at_a_time:
            made = self._require(name)
            merged = Merged(name=name, workspace=made.workspace)
            with _refusing(f"Cannot merge {name}"), trio.CancelScope(shield=True):
                if not made.merged:
                    work = await _work(made)
                    merged.files, merged.ignored = await merge(made.workspace, work), work.ignored
                    if work.ignored and not force:
                        return replace(merged, kept=made.worktree.path)
                    self._save(name, replace(made, merged=True))
                await worktree.remove(made.workspace, made.worktree)
                self._save(name, None)
            return merged

    async def discard(self, name: str, *, force: bool) -> None:
        """Its agent must have ended. Without `force`, it refuses to delete any work."""
        async with self._one_at_a_time:
            made = self._require(name)
            if not (force or made.merged) and (left := await _unmerged(made)):
                raise refused(
                    f"{name} has work that is not merged: {some_of(left)}. Keep it with "
                    f"`petbridge merge {name}`, or delete it with --force."
                )
            with _refusing(f"Cannot discard the worktree of {name}"), trio.CancelScope(shield=True):
                await worktree.remove(made.workspace, made.worktree)
                self._save(name, None)

    def _find(self, name: str) -> Made | None:
        query = "SELECT body FROM agent_worktrees WHERE name = ?"
        row = self._db.execute(query, (name,)).fetchone()
        return msgspec.json.decode(row[0], type=Made) if row else None

    def _require(self, name: str) -> Made:
        if made := self._find(name):
            return made
        raise refused(f"{name} has no worktree. `petbridge start --worktree` gives an agent one.")

    def _save(self, name: str, made: Made | None) -> None:
        with transaction(self._db):
            self._db.execute("DELETE FROM agent_worktrees WHERE name = ?", (name,))
            if made:
                row = (name, msgspec.json.encode(made))
                self._db.execute("INSERT INTO agent_worktrees VALUES (?, ?)", row)


async def _work(made: Made) -> Work:
    if work := await worktree.read_work(made.workspace, made.worktree, made.start):
        return work
    raise GitError(f"{made.worktree.path} and its branch are gone")


async def _unmerged(made: Made) -> list[str]:
    try:
        work = await worktree.read_work(made.workspace, made.worktree, made.start)
        return await worktree.paths_of(made.workspace, work) if work else []
    except GitError as error:
        return [f"git cannot tell what ({error})"]


@contextmanager
def _refusing(what: str) -> Iterator[None]:
    try:
        yield
    except Conflict as conflict:
        raise refused(
            f"{what}: it conflicts with the workspace in {', '.join(conflict.paths[:10])}. Nothing "
            "was changed. Make the two agree there, in either folder, and merge again."
        ) from None
    except (GitError, OSError) as error:
        raise refused(f"{what}: {str(error).rstrip('.')}.") from None
