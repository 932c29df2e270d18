"""Taking a checkpoint: a checkout's files, byte for byte, as a tree in a private repository.

That repository is in the state folder, and has an index for each checkout. It runs no filter and
converts no line ending. It borrows the project's objects as git alternates, and writes nothing to
the project.

A path that a checkpoint leaves out gets a stand-in: a submodule entry in the tree. So a file that
has grown too large is never mistaken for a deleted one, and git does not look into a folder that
was left out.
"""

import hashlib
import json
import os
import shutil
import stat
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec
import trio
from msgspec import Struct

from ding.files import write_atomically
from ding.paths import private_folder
from petbridge.core.checkpoints import MAX_FILE_BYTES, is_over_limits, left_out
from petbridge.core.turns import Checkpoint
from petbridge.flow.groups import ungrouped
from petbridge.work.files import cache_test
from petbridge.work.git import Git, GitError
from petbridge.work.trees import SUBMODULE_MODE, Difference, raw_differences

FOLDER = "checkpoints"
_KEPT_FREE = 64 << 20
_USUAL_MODES = (0o644, 0o755)
_ATTRIBUTES = "* -text -filter -ident -working-tree-encoding\n"
_SETTINGS = {
    "core.autocrlf": "false",
    "core.untrackedCache": "false",
    "core.fsync": "loose-object",
    "core.fsyncMethod": "batch",
}

# Permission bits by path, for the files whose mode is neither 644 nor 755.
Modes = dict[str, int]


class Last(Struct):
    """The checkpoint that a checkout's index holds. It is saved in a file beside the index."""

    checkpoint: Checkpoint
    # The paths that the checkpoint leaves out. In bytes, since a file's name need not be UTF-8.
    lacks: list[bytes] = []


class Taken(NamedTuple):
    checkpoint: Checkpoint
    lacks: list[str]
    # Files that changed after `as_of`, the moment that the checkpoint should show.
    late: list[str]
    read_bytes: int


class _Sorted(NamedTuple):
    """The paths that differ from the index, by what is to be done with them."""

    files: dict[str, os.stat_result]
    gone: set[str]
    # The paths to leave out, each with a version from which its stand-in's id is made.
    stand_ins: dict[str, object]
    late: list[str]


class Store:
    """The checkpoints of one checkout. Take one at a time."""

    def __init__(self, own: Git, real: Git, folder: Path, project: str) -> None:
        self.git, self.folder, self.project = own, folder, project
        self._real = real
        self._index = Path(own.env["GIT_INDEX_FILE"])
        self._last_file = self._index.with_suffix(".last")

    @classmethod
    async def open(cls, home: Path, top: str, project: str) -> "Store":
        """`project` is any checkout of the repository, to read checkpoints if `top` is gone."""
        real = await Git.open(top if await trio.Path(top).is_dir() else project)
        objects = os.fspath(await real.own_file("objects"))
        folder = private_folder(home / FOLDER) / _digest(objects)[:16]
        if not await trio.Path(folder / "info/attributes").exists():
            kind = await real.line("rev-parse", "--show-object-format")
            flags = ("--quiet", "--bare", "--template=", f"--object-format={kind}")
            await Git(str(home)).run("init", *flags, str(private_folder(folder)))
            await trio.Path(folder / "borrowed-from").write_bytes(os.fsencode(objects))
            write_atomically(private_folder(folder / "info") / "attributes", _ATTRIBUTES.encode())
        index = private_folder(folder / "indexes") / f"{_digest(top)[:16]}.index"
        own = borrowing(folder, objects, real.top)
        own = replace(own, env=own.env | {"GIT_INDEX_FILE": str(index)})
        return cls(own, real, folder, await real.project())

    def is_in_place(self) -> bool:
        return self._index.parent.is_dir() and os.path.isdir(self.git.top)

    async def take(self, as_of: float | None = None) -> Taken:
        """Take a checkpoint.

        A file that changed after `as_of` keeps its previous version. Raises GitError or OSError.
        """
        last = await trio.to_thread.run_sync(self._begin)
        changed, new = await self._differing()
        if last is None:
            flags = ("--cached", "--ignored", "--exclude-standard")
            new += await self._real.names("ls-files", "-z", *flags)
        found = await trio.to_thread.run_sync(_sort, self.git.top, changed, new, as_of, bool(last))
        if is_over_limits([each.st_size for each in found.files.values()]):
            await self._leave_out_the_largest(found)
        size = sum(each.st_size for each in found.files.values())
        if shutil.disk_usage(self.folder).free < _KEPT_FREE + (size if last else 0):
            raise GitError("the disk of the state folder is nearly full")
        known = {each.path: each.old for each in changed}
        entries = await self._entries(found.gone, found.stand_ins)
        entries = {path: entry for path, entry in entries.items() if entry != known.get(path)}
        if entries or found.files or last is None:
            await trio.Path(self._last_file).unlink(missing_ok=True)
            await self._set(entries)
            adding = ("--add", "--remove", "--replace", "-z", "--stdin")
            await self.git.run("update-index", *adding, paths=found.files)
            if as_of:
                await self._leave_out_the_overtaken(found, known, has_earlier=bool(last))
            last = await self._write(found, last)
        else:
            await trio.Path(self._last_file).touch()
        return Taken(last.checkpoint, list(map(os.fsdecode, last.lacks)), found.late, size)

    async def last(self) -> Checkpoint | None:
        last = await trio.to_thread.run_sync(self._begin)
        return last.checkpoint if last else None

    async def modes(self, checkpoint: Checkpoint) -> Modes:
        listed = (
            await self.git.run("cat-file", "blob", checkpoint.modes) if checkpoint.modes else ""
        )
        return dict(json.loads(listed or "{}"))

    async def adopt(self, before: Checkpoint, after: Checkpoint) -> None:
        """Copy the borrowed objects that differ between two checkpoints into this store.

        Otherwise `git gc` in the project could delete what a turn's diff needs.
        """
        found = await raw_differences(self.git, "diff-tree", "-r", "-t", before.tree, after.tree)
        entries = (entry for each in found for entry in (each.old, each.entry))
        ids = {id for mode, id in map(str.split, entries) if int(mode) and mode != SUBMODULE_MODE}
        listed = "".join(f"{id}\n" for id in {*ids, before.tree, after.tree}).encode()
        with self._index.with_suffix(".pack").open("w+b") as pack:
            os.unlink(pack.name)
            await self.git.run(
                "pack-objects", "-q", "--window=0", "--stdout", stdin=listed, stdout=pack
            )
            pack.seek(0)
            await alone(self.git).run("unpack-objects", "-q", stdin=pack)

    def _begin(self) -> Last | None:
        """Returns the record of what the index holds, or None.

        If a kill lost that record, the index is useless and is deleted.
        """
        Path(f"{self._index}.lock").unlink(missing_ok=True)
        with suppress(OSError, msgspec.DecodeError):
            if self._index.exists():
                return msgspec.msgpack.decode(self._last_file.read_bytes(), type=Last)
        self._index.unlink(missing_ok=True)
        return None

    async def _differing(self) -> tuple[list[Difference], list[str]]:
        """Returns the changed files and the new files, scanning for both at once.

        The project's own repository lists the new files, since it has the ignore rules.
        """
        changed: list[Difference] = []
        new: list[str] = []

        async def find_new() -> None:
            listing = self._real.with_index(self._index)
            new.extend(await listing.names("ls-files", "-z", "--others", "--exclude-standard"))

        with ungrouped(GitError):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(find_new)
                changed += await raw_differences(
                    self.git, "diff-files", "--ignore-submodules=dirty"
                )
        return changed, new

    async def _leave_out_the_largest(self, found: _Sorted) -> None:
        tracked = await self._real.names("ls-files", "-z")
        in_lfs = await self._real.names("ls-files", "-z", "--", ":(attr:filter=lfs)")
        sizes = {path: each.st_size for path, each in found.files.items()}
        dropped = await trio.to_thread.run_sync(left_out, sizes, tracked, in_lfs)
        for group, paths in dropped.items():
            stats = [found.files.pop(path) for path in paths]
            found.stand_ins[group] = _version(stats[0]) if paths == [group] else "folder"

    async def _leave_out_the_overtaken(
        self, found: _Sorted, known: dict[str, str], *, has_earlier: bool
    ) -> None:
        """Treat a file as late if it was written between our `stat` and git's reading of it."""
        late = await trio.to_thread.run_sync(_overtaken, self.git.top, found.files)
        for path in late:
            del found.files[path]
        found.late.extend(late)
        stand_ins: dict[str, object] = dict.fromkeys(() if has_earlier else late, "late")
        found.stand_ins.update(stand_ins)
        earlier = {path: known[path] for path in late if path in known}
        await self._set(await self._entries(late, stand_ins) | earlier)

    async def _entries(self, gone: Collection[str], stand_ins: dict[str, object]) -> dict[str, str]:
        length = len(await self.git.empty_tree()) if gone or stand_ins else 0
        return dict.fromkeys(gone, f"0 {'0' * length}") | {
            path: f"{SUBMODULE_MODE} {_digest(repr(version))[:length]}"
            for path, version in stand_ins.items()
        }

    async def _set(self, entries: dict[str, str]) -> None:
        if lines := sorted(f"{entry}\t{path}" for path, entry in entries.items()):
            await self.git.run("update-index", "-z", "--index-info", paths=lines)

    async def _write(self, found: _Sorted, last: Last | None) -> Last:
        git, lacks = self.git, set(map(os.fsdecode, last.lacks if last else ()))
        lacks = (lacks - found.gone - found.files.keys()) | found.stand_ins.keys()
        # Looking up every object would cost more than all the rest.
        tree = await git.line("write-tree", "--missing-ok")
        old = await self.modes(last.checkpoint) if last else {}
        modes = {p: mode for p, mode in old.items() if not (p in found.files or p in found.gone)}
        for path, each in found.files.items():
            if stat.S_ISREG(each.st_mode) and stat.S_IMODE(each.st_mode) not in _USUAL_MODES:
                modes[path] = stat.S_IMODE(each.st_mode)
        blob = last.checkpoint.modes if last and modes == old else ""
        if modes and not blob:
            listed = json.dumps(sorted(modes.items())).encode()
            blob = (await alone(git).run("hash-object", "-w", "--stdin", stdin=listed)).strip()
        last = Last(Checkpoint(tree, blob), sorted(map(os.fsencode, lacks)))
        await trio.to_thread.run_sync(
            write_atomically, self._last_file, msgspec.msgpack.encode(last)
        )
        return last


def borrowing(folder: Path, objects: str, top: str) -> Git:
    # Quoted, since git would take a colon in the path for a separator.
    quoted = '"' + objects.replace("\\", "\\\\").replace('"', '\\"') + '"'
    env = {"GIT_DIR": str(folder), "GIT_WORK_TREE": top, "GIT_ALTERNATE_OBJECT_DIRECTORIES": quoted}
    return Git(top, settings=Git(top).settings | _SETTINGS, env=env)


def alone(git: Git) -> Git:
    """Returns `git` without access to the objects that it borrows from the project."""
    return replace(git, env={k: v for k, v in git.env.items() if "ALTERNATE" not in k})


def _sort(
    top: str, changed: list[Difference], new: list[str], as_of: float | None, has_earlier: bool
) -> _Sorted:
    found, is_cache, now = _Sorted({}, set(), {}, []), cache_test(top), time.time()
    deleted = {each.path for each in changed if each.how == "deleted"}
    left_out_before = {each.path for each in changed if each.old.startswith(SUBMODULE_MODE)}
    for listed in (*(each.path for each in changed), *(p for p in new if not is_cache(p))):
        path = listed.removesuffix("/")
        about = None if listed in deleted else _stat(f"{top}/{path}")
        changed_at = (about or _nearest_folder(top, path)).st_ctime
        is_folder = about and stat.S_ISDIR(about.st_mode)
        # Git lists a nested repository or a submodule as its folder.
        if is_folder and (listed != path or path in left_out_before):
            found.stand_ins[path] = "folder"
        elif as_of and as_of < changed_at <= now:
            found.late.append(path)
            if not has_earlier:
                found.stand_ins[path] = "late"
        elif about is None or is_folder:
            found.gone.add(path)
        elif _can_be_kept(f"{top}/{path}", about):
            found.files[path] = about
        else:
            found.stand_ins[path] = _version(about)
    return found


def _overtaken(top: str, files: dict[str, os.stat_result]) -> list[str]:
    now = ((path, _stat(f"{top}/{path}")) for path in files)
    return [
        path for path, about in now if not about or about.st_ctime_ns != files[path].st_ctime_ns
    ]


def _can_be_kept(path: str, about: os.stat_result) -> bool:
    is_small_file = stat.S_ISREG(about.st_mode) and about.st_size <= MAX_FILE_BYTES
    return stat.S_ISLNK(about.st_mode) or (is_small_file and os.access(path, os.R_OK))


def _nearest_folder(top: str, path: str) -> os.stat_result:
    """Stat the nearest parent that exists, whose ctime shows when the file was deleted."""
    return next(filter(None, (_stat(f"{top}/{up}") for up in Path(path).parents)), os.stat(top))


def _stat(path: str) -> os.stat_result | None:
    with suppress(OSError):
        return os.lstat(path)
    return None


def _version(about: os.stat_result) -> object:
    return about.st_size, about.st_mtime_ns


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()
