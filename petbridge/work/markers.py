"""Finding conflict markers, and adding them to conflicts that git leaves unmarked.

The markers are petbridge's only record that a conflict is unresolved.
"""

import os
import re
from collections.abc import Collection

from ding.errors import UserError
from petbridge.work import trees
from petbridge.work.git import Git, printable
from petbridge.work.reading import Work

_MARKERS = re.compile(r"^\+(<{7}|>{7}) ", re.MULTILINE)


async def with_markers(work: Work) -> list[str]:
    """The files to which the work adds a conflict's markers."""
    search = ("diff-tree", "-r", "--no-renames", "--no-textconv", "--text", "-G^(<{7}|>{7}) ")
    ends = work.before, work.after
    found = []
    for path in await work.git.names(*search, "-z", "--name-only", *ends):
        patch = await work.git.run(
            *search, "--no-ext-diff", "-U0", *ends, "--", f":(literal){path}"
        )
        found += [printable(path)] * bool(_MARKERS.search(patch))
    return found


async def fully_marked(work: Work, other: str, merged: str, conflicts: Collection[str]) -> str:
    """Returns the tree `merged`, with both whole versions in each conflict that git left unmarked.

    Git marks none where one side deleted the file. Raises UserError if a version is not text.
    """
    git, entries = work.git, {}
    marked = await with_markers(Work(git, work.after, merged))
    # A conflict between renames also names files that only one side has changed.
    unmarked = {path for path in conflicts if printable(path) not in marked}
    for side in (other, work.after):
        unmarked &= {each.path for each in await trees.differences(git, work.before, side)}
    for path in sorted(unmarked):
        (its_mode, its), (own_mode, own) = [await _text(git, t, path) for t in (other, work.after)]
        if mode := own_mode or its_mode:
            both = f"<<<<<<< the other side\n{its}=======\n{own}>>>>>>> yours\n"
            blob = await git.run("hash-object", "-w", "--stdin", stdin=os.fsencode(both))
            entries[path] = f"{mode} {blob.strip()}"
    return await trees.with_entries(git, merged, entries)


async def _text(git: Git, tree: str, path: str) -> tuple[str, str]:
    """Returns a file's mode and its lines. Both are empty if the tree lacks the file."""
    listed = await git.run("--literal-pathspecs", "ls-tree", "-z", tree, "--", path)
    if not listed:
        return "", ""
    mode, _, blob = listed.partition("\t")[0].split()
    text = await git.run("cat-file", "blob", blob) if mode.startswith("100") else None
    if text is None or "\0" in text:
        raise UserError(
            f"both sides changed {printable(path)}, which is not a text file. "
            "Put the version that you want on both sides, and try again"
        )
    return mode, text.removesuffix("\n") + "\n"
