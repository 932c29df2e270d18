"""Putting files back from one checkpoint to another. A redo is the same, the other way round."""

import stat
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import trio

from petbridge.core.checkpoints import is_within
from petbridge.work import ignoring, staging, trees, turn_work
from petbridge.work.checkpoints import Store
from petbridge.work.files import Stamp, stamp
from petbridge.work.git import printable
from petbridge.work.replacing import Plan
from petbridge.work.staging import Conflict
from petbridge.work.trees import Difference
from petbridge.work.turn_work import Span

STAGING = ".petbridge-undo"
_PERMISSIONS = {"100644": 0o644, "100755": 0o755}


class _Version(NamedTuple):
    # Git's mode and object. Empty for no file.
    entry: str = ""
    permissions: int = 0

    @property
    def id(self) -> str:
        return self.entry.partition(" ")[2]


class Staged(NamedTuple):
    plan: Plan
    changes: list[Difference]
    # Changed paths that stay as they are, since no checkpoint has their earlier version.
    unseen: list[str]


async def stage(store: Store, spans: Sequence[Span], began: Sequence[float] = ()) -> Staged:
    """Stage the files that take each span in turn from its first checkpoint to its second.

    For an undo, `began` has the time at which each span's turn began.

    Raises Conflict for the files that anyone else has changed, between the spans or since.
    """
    git, moves, edited, unseen = store.git, dict[str, tuple[_Version, _Version]](), [], set[str]()
    each_spans: list[dict[str, list[_Version]]] = []
    for span in spans:
        versions, lacking = await _versions(store, span)
        each_spans.append(versions)
        unseen.update(lacking)
        for path, (old, new) in versions.items():
            expected, reached = moves.get(path, (old, old))
            edited += [path] * (reached != old)
            moves[path] = expected, new
    # The stamps are taken before the files are read, so that no edit falls between the two.
    stamps = await trio.to_thread.run_sync(lambda: {p: stamp(f"{git.top}/{p}") for p in moves})
    empty = await git.empty_tree()
    on_disk = await trees.differences(git, empty, await trees.tree_with(git, empty, moves))
    now = {each.path: _Version(each.entry, _permissions(stamps[each.path])) for each in on_disk}
    edited += [path for path, move in moves.items() if now.get(path, _Version()) not in move]
    if edited:
        raise Conflict(edited)
    wanted = {path: new for path, (_, new) in moves.items() if now.get(path, _Version()) != new}
    for (_, before), time, versions in zip(spans, began, each_spans, strict=False):
        added = {path: old.id for path, (old, new) in versions.items() if not new.entry}
        ids, ignored = set(added.values()), set[str]()
        if added and any(map(ignoring.has_rules, versions)):
            ignored = await ignoring.ignored_in(store, before.tree, added)
        doubtful = {
            path: now[path].id
            for path, new in wanted.items()
            if not new.entry
            and (path in ignored or (now[path].id in ids and _is_older(stamps[path], time)))
        }
        # A file that was ignored before the turn that added it, or is older than that turn, may
        # have been there unseen. Unless it is a rename of one in `before`, deleting it could lose
        # the user's only copy.
        for path in await _lacking(store, before.tree, doubtful):
            del wanted[path]
            unseen.add(path)
    changes = [
        Difference(path, _how(path in now, new), False, new.entry, "")
        for path, new in wanted.items()
    ]
    written = {path: new for path, new in wanted.items() if new.entry}
    tree = await trees.with_entries(git, empty, {path: new.entry for path, new in written.items()})
    old_stamps = {path: stamps[path] if path in now else None for path in wanted}
    permissions = {path: new.permissions for path, new in written.items()}
    plan = await staging.plan(git, tree, changes, old_stamps, Path(git.top, STAGING), permissions)
    return Staged(plan, changes, sorted(map(printable, unseen)))


async def _versions(store: Store, span: Span) -> tuple[dict[str, list[_Version]], list[str]]:
    """Returns both versions of each file whose content or permissions differ.

    Also returns the changed paths that the checkpoints left out.
    """
    found, unseen = await turn_work.differences(store, span)
    modes = [await store.modes(checkpoint) for checkpoint in span]
    entries = {each.path: (each.old, each.entry) for each in found}
    for path in {path for path, _ in modes[0].items() ^ modes[1].items()} - {*entries, *unseen}:
        listed = await store.git.run("ls-tree", "-z", span[0].tree, "--", f":(literal){path}")
        if listed.split(" ")[1:2] == ["blob"] and not is_within(path, unseen):
            mode, _, id = listed.partition("\t")[0].split()
            entries[path] = (f"{mode} {id}",) * 2
    versions = {
        path: [_version(entry, odd.get(path)) for entry, odd in zip(both, modes, strict=True)]
        for path, both in entries.items()
    }
    return versions, unseen


async def _lacking(store: Store, tree: str, ids: Mapping[str, str]) -> list[str]:
    """Returns the paths whose object is at no path of `tree`."""
    listed = await store.git.names("ls-tree", "-r", "-z", tree) if ids else []
    held = {line.split(maxsplit=3)[2] for line in listed}
    return [path for path, id in ids.items() if id not in held]


def _is_older(found: Stamp | None, time: float) -> bool:
    return found is not None and found.modified < time * 1e9


def _version(entry: str, permissions: int | None) -> _Version:
    mode = entry.partition(" ")[0]
    if not int(mode):
        return _Version()
    usual = _PERMISSIONS.get(mode, 0)
    return _Version(entry, usual if permissions is None or not usual else permissions)


def _permissions(found: Stamp | None) -> int:
    return stat.S_IMODE(found.mode) if found and stat.S_ISREG(found.mode) else 0


def _how(is_there: bool, new: _Version) -> trees.How:
    return "deleted" if not new.entry else "modified" if is_there else "added"
