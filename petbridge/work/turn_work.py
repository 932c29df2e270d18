"""What turns changed, read from their checkpoints."""

import os
import re
from collections.abc import Sequence

from petbridge.core.checkpoints import is_within
from petbridge.core.turns import Checkpoint
from petbridge.work import trees
from petbridge.work.checkpoints import Store
from petbridge.work.git import printable
from petbridge.work.reading import Work
from petbridge.work.trees import Difference
from petbridge.work.wording import some_of

# The checkpoints at a turn's two ends.
Span = tuple[Checkpoint, Checkpoint]


async def differences(store: Store, span: Span) -> tuple[list[Difference], list[str]]:
    """Returns the files that differ, and the changed paths that either checkpoint left out."""
    return _sorted(await trees.differences(store.git, span[0].tree, span[1].tree))


async def _each_difference(store: Store, spans: Sequence[Span]) -> list[list[Difference]]:
    """Diff every span in one run of git, since an agent may have had hundreds of turns."""
    pairs = "".join(f"{one.tree} {other.tree}\n" for one, other in spans).encode()
    flags = ("-r", "-z", "--no-renames", "--ignore-submodules=none", "--stdin")
    listed = await store.git.run("diff-tree", *flags, stdin=pairs)
    parts = re.split(r"(?:\A|(?<=\0))[0-9a-f]{40,64} [0-9a-f]{40,64}\n(?=:)", listed)
    return [trees.read_raw(part.split("\0")[:-1]) for part in parts[1:]]


def _sorted(found: list[Difference]) -> tuple[list[Difference], list[str]]:
    unseen = {each.path for each in found if each.is_submodule}
    return [each for each in found if not is_within(each.path, unseen)], sorted(unseen)


async def spans_changing(store: Store, spans: Sequence[Span], path: str) -> list[bool]:
    """Whether each span changed that file, or anything in that folder."""
    if "\n" in path:
        return [False] * len(spans)
    asked = "".join(f"{end.tree}:{path}\n" for span in spans for end in span)
    listed = await store.git.run(
        "cat-file", "--batch-check=%(objectname)", stdin=os.fsencode(asked)
    )
    ids = [None if line.endswith(" missing") else line for line in listed.split("\n")[:-1]]
    return [before != after for before, after in zip(ids[::2], ids[1::2], strict=True)]


async def work_of(store: Store, spans: Sequence[Span], end: Checkpoint) -> Work:
    """Returns the spans' work: each file from before the first span that changed it, to `end`.

    So changes that others made to other files between the spans are left out.
    """
    if len(spans) == 1 and spans[0][1] == end and not (await differences(store, spans[0]))[1]:
        return Work(store.git, spans[0][0].tree, end.tree)
    first: dict[str, str] = {}
    unseen: set[str] = set()
    for found, lacking in map(_sorted, await _each_difference(store, spans)):
        first = {each.path: each.old for each in found} | first
        unseen.update(lacking)
    before = await trees.with_entries(store.git, end.tree, first)
    _, left_out_since = await differences(store, (Checkpoint(before), end))
    if left_out_since:
        seen = {path: old for path, old in first.items() if not is_within(path, left_out_since)}
        before = await trees.with_entries(store.git, end.tree, seen)
    lacking = sorted(map(printable, {*unseen, *left_out_since}))
    notes = [f"{some_of(lacking)} changed too, which no checkpoint holds."] if lacking else []
    return Work(store.git, before, end.tree, notes=notes)
