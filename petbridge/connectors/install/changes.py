"""Working out what adding or removing parts does to each file, and then doing it."""

import difflib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ding.errors import UserError
from petbridge.connectors.install import files
from petbridge.connectors.install.documents import Document
from petbridge.connectors.install.files import Backups
from petbridge.connectors.install.parts import Part

ATTEMPTS = 5


class Change(NamedTuple):
    path: Path
    before: bytes | None
    after: bytes | None
    # This is the first install into the file: `before` has no petbridge entry.
    first: bool = False

    def diff(self) -> str:
        old, new = (
            (content or b"").decode().replace("\r\n", "\n").splitlines()
            for content in (self.before, self.after)
        )
        was, now = ("/dev/null" if c is None else str(self.path) for c in (self.before, self.after))
        return "\n".join(difflib.unified_diff(old, new, was, now, lineterm=""))


def to_add(chosen: Sequence[Part], every: Sequence[Part]) -> list[Change]:
    changes = []
    for document in _documents(chosen):
        before = files.read(document.path)
        first = not _present(document, before, every)
        changes.append(Change(document.path, before, _added(document, before, chosen), first))
    return changes


def to_remove(chosen: Sequence[Part], home: Path) -> list[Change]:
    changes = []
    # In reverse order, so that no file is left referring to one that has been deleted.
    for document in reversed(_documents(chosen)):
        before = files.read(document.path)
        present = _present(document, before, chosen)
        after = _removed(document, before, present)
        # If the user has made no edit since the install, restore the original bytes exactly, such
        # as an empty list or no file at all.
        original = Backups(home, document.path).original()
        if present and original:
            replayed = _added(document, original.content, present)
            if replayed == before or _removed(document, replayed, present) == after:
                after = original.content
        changes.append(Change(document.path, before, after))
    return changes


def carry_out(plan: Callable[[], list[Change]], home: Path, dry_run: bool) -> list[Change]:
    """Applies the plan only if every file is writable. Plans again if a file changes meanwhile."""
    done: list[Change] = []
    for _ in range(ATTEMPTS):
        changes = [change for change in plan() if change.before != change.after]
        if dry_run:
            return changes
        for change in changes:
            files.check_writable(change.path)
        for change in changes:
            if not _write(change, Backups(home, change.path)):
                break
            done.append(change)
        else:
            files.remove_made_folders(home, [each.path for each in done if each.after is None])
            return done
    raise UserError(f"{change.path} keeps changing. Close the program that writes it, then retry.")


def _write(change: Change, backups: Backups) -> bool:
    if change.before is not None:
        backups.save(change.before)
    if change.first:
        backups.save_original(change.before)
    if files.read(change.path) != change.before:
        return False
    files.write(change.path, change.after)
    return True


def _documents(parts: Iterable[Part]) -> list[Document]:
    return list(dict.fromkeys(part.document for part in parts))


def _present(document: Document, content: bytes | None, parts: Iterable[Part]) -> list[Part]:
    data = document.load(content)
    return [part for part in parts if part.document == document and part.present(data)]


def _added(document: Document, content: bytes | None, parts: Iterable[Part]) -> bytes | None:
    data = document.load(content)
    for part in parts:
        if part.document == document:
            part.add(data)
    return document.patch(content, data)


def _removed(document: Document, content: bytes | None, parts: Iterable[Part]) -> bytes | None:
    data = document.load(content)
    for part in parts:
        part.remove(data)
    return document.patch(content, data)
