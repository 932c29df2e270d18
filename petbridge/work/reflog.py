"""What the reflog of a checkout's HEAD says about a turn."""

import re
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

from petbridge.work.git import REFLOG_ACTION, Git, GitError

_MOST_ENTRIES = 10_000
_ENTRY = re.compile(r"^HEAD@\{(\d+)\} (\w+) (.*)", re.MULTILINE)
# The actions that make a new commit of the checkout's own changes.
_MAKING = ("commit", "cherry-pick", "revert", "am")


class _Entry(NamedTuple):
    second: int
    commit: str
    action: str


async def has_taken_commits(top: str, began: float, ended: float) -> bool:
    """Whether HEAD gained commits in that time that were made elsewhere.

    A merge, pull or rebase does that, and so does a reset or a switch to another branch.
    """
    git = await Git.open(top)
    if not await git.commit_of("HEAD"):
        return False
    # A merge that has stopped at a conflict is in no reflog yet.
    if await git.commit_of("MERGE_HEAD"):
        return True
    since = list(takewhile(lambda entry: not _is_before(entry, began), await _entries(git)))
    if not (during := [entry for entry in since if entry.second <= ended]):
        return False
    # A new checkout had no HEAD before its first entry.
    start = since[-1].commit
    with suppress(GitError):
        start = await git.commit_of(f"HEAD@{{{len(since)}}}") or start
    gained = await git.run("rev-list", during[0].commit, f"^{start}", "--")
    own = {entry.commit for entry in during if entry.action.startswith(_MAKING)}
    return not own.issuperset(gained.split())


async def _entries(git: Git) -> list[_Entry]:
    """Newest first."""
    shown = ("--no-show-signature", "--date=unix", "--format=%gd %H %gs")
    log = await git.run("log", "--walk-reflogs", f"-{_MOST_ENTRIES}", *shown, "HEAD", "--")
    return [_Entry(int(second), *rest) for second, *rest in _ENTRY.findall(log)]


def _is_before(entry: _Entry, began: float) -> bool:
    """A reflog has whole seconds, and petbridge may move HEAD just before it sends a turn."""
    is_ours = entry.action.startswith(REFLOG_ACTION)
    return entry.second < int(began) or (entry.second == int(began) and is_ours)
