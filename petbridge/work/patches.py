"""The difference between two trees: as text for a page, and as bytes for a terminal or a pipe."""

import tempfile
from collections.abc import Sequence
from typing import Annotated

import trio
from msgspec import Meta, Struct

from petbridge.core.agents import Changes
from petbridge.work.git import Git
from petbridge.work.reading import Work
from petbridge.work.trees import ChangedFile, changed_files, differences

MAX_TEXT_BYTES = 4 << 20
PAGE_BYTES = 8 << 20
NO_CHANGES = Changes()

ObjectId = Annotated[str, Meta(pattern="^[0-9a-f]{40,64}$")]
Shown = Annotated[str, Meta(pattern="^[0-9a-f]{7,64}$")]


class Diff(Struct, frozen=True):
    """`git diff BEFORE AFTER` in the repository gives the whole patch."""

    before: str
    after: str
    files: list[ChangedFile]
    patch: str
    truncated: bool
    # The worktree's files that a merge would leave behind, such as those that git ignores.
    ignored: list[str] = []
    # Notes for the reader, and the number of the last turn that the diff covers.
    notes: list[str] = []
    through: int = 0


class Showing(Struct, kw_only=True):
    """How to print a patch."""

    # Relative to the top of the repository. If empty, every file is shown.
    paths: Annotated[list[str], Meta(max_length=1000)] = []
    stat: bool = False
    # The width that `stat` may take.
    columns: Annotated[int, Meta(ge=20, le=1000)] = 80
    # Whether binary files come with their content, as `git apply` needs.
    binary: bool = True
    # For a later page: where it begins, and the trees of the first page.
    offset: Annotated[int, Meta(ge=0)] = 0
    before: ObjectId | None = None
    after: ObjectId | None = None


class Page(Struct):
    before: str
    after: str
    data: bytes
    # The offset of the next page, if there is one.
    next: int | None
    ignored: list[str] = []
    notes: list[str] = []


async def diff(work: Work | None, paths: Sequence[str] = ()) -> Diff:
    if work is None:
        return Diff("", "", [], "", truncated=False)
    showing = Showing(binary=False, paths=list(paths))
    patch = await _read(work.git, work.before, work.after, showing, MAX_TEXT_BYTES)
    text = patch[:MAX_TEXT_BYTES].decode(errors="backslashreplace")
    files = changed_files(await differences(work.git, work.before, work.after))
    is_cut = len(patch) > MAX_TEXT_BYTES
    return Diff(
        work.before,
        work.after,
        files,
        text,
        is_cut,
        list(work.strays),
        list(work.notes),
        work.through,
    )


async def count(work: Work | None) -> Changes:
    if work is None or work.before == work.after:
        return NO_CHANGES
    flags = ("-r", "--numstat", "--find-renames", "--no-ext-diff", "--no-textconv")
    listed = await work.git.run("diff-tree", *flags, work.before, work.after)
    # A binary file has a dash for each count.
    rows = [line.replace("-", "0").split("\t")[:2] for line in listed.split("\n")[:-1]]
    return Changes(len(rows), sum(int(row[0]) for row in rows), sum(int(row[1]) for row in rows))


async def page(work: Work | None, showing: Showing) -> Page:
    """Later pages reuse the first page's trees, since the agent may edit files in between."""
    if work is None:
        return Page("", "", b"", None)
    before, after = showing.before or work.before, showing.after or work.after
    data = await _read(work.git, before, after, showing, PAGE_BYTES)
    next = showing.offset + PAGE_BYTES if len(data) > PAGE_BYTES else None
    return Page(before, after, data[:PAGE_BYTES], next, list(work.strays), list(work.notes))


async def _read(git: Git, before: str, after: str, showing: Showing, size: int) -> bytes:
    """Returns up to `size` + 1 bytes of the patch. The extra byte shows that there is more."""
    form = ["--patch", "--binary"] if showing.binary else ["--patch"]
    if showing.stat:
        form = [f"--stat={showing.columns}"]
    flags = ("-r", "--find-renames", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none")
    with tempfile.TemporaryFile(prefix="petbridge-patch-") as file:
        await git.run("diff-tree", *form, *flags, before, after, "--", *showing.paths, stdout=file)
        file.seek(showing.offset)
        return await trio.to_thread.run_sync(file.read, size + 1)
