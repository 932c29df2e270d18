"""Deleting the objects that no checkpoint needs any more, and packing the rest."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import msgspec
import trio

from petbridge.core.turns import Checkpoint
from petbridge.work.checkpoints import FOLDER, Last, alone, borrowing
from petbridge.work.files import delete_folder


def size_of_all(home: Path) -> int:
    """Returns the disk space that all checkpoints take, in bytes. Blocking."""
    total = 0
    for folder, _, names in os.walk(home / FOLDER):
        for name in names:
            with suppress(OSError):
                total += os.lstat(f"{folder}/{name}").st_blocks * 512
    return total


async def prune(store: Path, wanted: Collection[Checkpoint], unused_since: float) -> None:
    """`wanted` may include other stores' checkpoints. Take no checkpoint while this runs."""
    current = await trio.to_thread.run_sync(_current, store, unused_since)
    if not current:
        return await trio.to_thread.run_sync(delete_folder, store)
    borrowed = os.fsdecode(await trio.Path(store / "borrowed-from").read_bytes())
    git = borrowing(store, borrowed, str(store))
    listing = ("cat-file", "--batch-check=%(objectname)")
    own = set((await alone(git).run(*listing, "--batch-all-objects", "--unordered")).split())
    roots = {id for each in (*wanted, *current) for id in (each.tree, each.modes) if id}
    looked_up = (await git.run(*listing, stdin=_lines(roots))).splitlines()
    flags = ("--objects", "--no-object-names", "--missing=allow-any", "--stdin")
    reached = await git.run("rev-list", *flags, stdin=_lines(roots.intersection(looked_up)))
    kept = _lines(own.intersection(reached.split()))
    pack = await alone(git).run("pack-objects", "-q", str(store / "objects/pack/pack"), stdin=kept)
    return await trio.to_thread.run_sync(_delete_all_but, store / "objects", f"pack-{pack.strip()}")


def _current(store: Path, unused_since: float) -> list[Checkpoint]:
    """Returns the checkpoint that each index holds. Indexes that are long unused are deleted."""
    found = []
    for index in store.glob("indexes/*.index"):
        note = index.with_suffix(".last")
        with suppress(OSError, msgspec.DecodeError):
            if note.stat().st_mtime >= unused_since:
                found.append(msgspec.msgpack.decode(note.read_bytes(), type=Last).checkpoint)
                continue
        index.unlink()
        note.unlink(missing_ok=True)
    return found


def _delete_all_but(objects: Path, pack: str) -> None:
    for each in (*objects.glob("pack/*"), *objects.glob("??"), *objects.glob("tmp*")):
        if each.stem != pack:
            delete_folder(each) if each.is_dir() else each.unlink()


def _lines(ids: Collection[str]) -> bytes:
    return "".join(f"{id}\n" for id in ids).encode()
