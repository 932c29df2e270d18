"""Which worktrees of a project would really conflict, with their target or with each other."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from itertools import combinations
from typing import NamedTuple

from petbridge.core.agents import Changes
from petbridge.core.worktrees import Phase, Worktree
from petbridge.work import patches, trees
from petbridge.work.git import GitError, printable
from petbridge.work.ledger import Ledger
from petbridge.work.reading import Work, read_work

MAX_FILES = 20


class Outlook(NamedTuple):
    changes: Changes
    # The other worktree's id or the target branch, and the files.
    conflicts: list[tuple[str, tuple[str, ...]]]


class _Reading(NamedTuple):
    project: str
    work: Work
    changes: Changes
    # The paths that the work changes.
    paths: frozenset[str]


class Forecast:
    """Predicts conflicts. It caches each trial merge, and each worktree's work until `forget`."""

    def __init__(self, ledger: Ledger, left_out: Callable[[str], Collection[str]]) -> None:
        """`left_out` gives the paths of a checkout that are too large to read after each turn."""
        self._ledger, self._left_out = ledger, left_out
        self._readings: dict[str, _Reading] = {}
        self._merges: dict[tuple[str, str, str], trees.ThreeWay] = {}

    def forget(self, worktree: Worktree) -> None:
        """Drop the cached work of this worktree.

        Also drop that of the project's worktrees that inherited work, which may have just landed.
        """
        self._readings = {
            id: each
            for id, each in self._readings.items()
            if id != worktree.id and not (each.project == worktree.project and each.work.inherited)
        }

    async def of(self, worktrees: Sequence[Worktree]) -> dict[str, Outlook]:
        """Returns each worktree's outlook by id, omitting those that git cannot read."""
        if len(self._merges) > 10_000:
            self._merges.clear()
        outlooks: dict[str, Outlook] = {}
        landed: dict[str, str] = {}
        targets: dict[str, str] = {}
        for worktree in worktrees:
            with suppress(GitError, OSError):
                work = (reading := await self._read(worktree)).work
                if worktree.target not in targets:
                    tip = await work.git.tip_of(worktree.target)
                    targets[worktree.target] = await work.git.tree_of(tip) if tip else ""
                merged = await self._onto(work, targets[worktree.target] or work.before)
                found = [(worktree.target, _some(merged.conflicts))] if merged.conflicts else []
                outlooks[worktree.id] = Outlook(reading.changes, found)
                landed[worktree.id] = "" if found else merged.tree
        for one, other in combinations(outlooks, 2):
            with suppress(GitError, OSError):
                if files := await self._between(one, other, landed):
                    outlooks[one].conflicts.append((other, files))
                    outlooks[other].conflicts.append((one, files))
        return outlooks

    async def _between(self, one: str, other: str, landed: dict[str, str]) -> tuple[str, ...]:
        """Returns the files in which two worktrees conflict, whichever lands first.

        One order that is free of conflict is enough, as with `--after`.
        """
        shared = self._readings[one].paths & self._readings[other].paths
        files: list[str] = []
        for first, second in ((one, other), (other, one)) if shared else ():
            ours = landed[first] or self._readings[first].work.after
            merged = await self._onto(self._readings[second].work, ours)
            if not (files := [path for path in merged.conflicts if path in shared]):
                break
        return _some(files)

    async def _read(self, worktree: Worktree) -> _Reading:
        if worktree.id not in self._readings:
            if worktree.phase is not Phase.READY:
                raise GitError("it is being changed")
            places, unread = self._ledger.places(worktree), self._left_out(worktree.path)
            work = await read_work(worktree, places, find_strays=False, unread=unread)
            found = await trees.differences(work.git, work.before, work.after)
            paths = frozenset(each.path for each in found)
            self._readings[worktree.id] = _Reading(
                worktree.project, work, await patches.count(work), paths
            )
        return self._readings[worktree.id]

    async def _onto(self, work: Work, ours: str) -> trees.ThreeWay:
        if (key := (work.before, ours, work.after)) not in self._merges:
            self._merges[key] = await work.onto(work.git, ours)
        return self._merges[key]


def _some(paths: Sequence[str]) -> tuple[str, ...]:
    return tuple(printable(path) for path in paths[:MAX_FILES])
