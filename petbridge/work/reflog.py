"""What the reflog of a checkout's HEAD says about a turn."""

import re
from contextlib import suppress
from typing import NamedTuple

from petbridge.work.git import REFLOG_ACTION, Git, GitError

_MOST_ENTRIES = 10_000
_ENTRY = re.compile(r"^HEAD@\{(\d+)\} (\w+) (.*)", re.MULTILINE)
# The actions that make a new commit of the checkout's own changes.
_MAKING = ("commit", "cherry-pick", "revert", "am")
_SWITCH = "checkout"


class _Entry(NamedTuple):
    # The N of `HEAD@{N}`.
    place: int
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
    entries = await _entries(git)
    if not (during := [entry for entry in entries if _is_during(entry, began, ended)]):
        return False
    # A new checkout had no HEAD before its first entry.
    start = during[-1].commit
    with suppress(GitError):
        start = await git.commit_of(f"HEAD@{{{during[-1].place + 1}}}") or start
    # A visit to another branch leaves none of that branch's files behind.
    reached = {e.commit for e in during if e is during[0] or not e.action.startswith(_SWITCH)}
    gained = await git.run("rev-list", *reached, f"^{start}", "--")
    own = {entry.commit for entry in during if entry.action.startswith(_MAKING)}
    return not own.issuperset(gained.split())


async def _entries(git: Git) -> list[_Entry]:
    """Newest first."""
    shown = ("--no-show-signature", "--date=unix", "--format=%gd %H %gs")
    log = await git.run("log", "--walk-reflogs", f"-{_MOST_ENTRIES}", *shown, "HEAD", "--")
    found = enumerate(_ENTRY.findall(log))
    return [_Entry(place, int(second), *rest) for place, (second, *rest) in found]


def _is_during(entry: _Entry, began: float, ended: float) -> bool:
    """A reflog has whole seconds, so an entry in the turn's first or last is judged by its action.

    petbridge moves HEAD between turns, and a script may switch branches just before it prompts.
    """
    first, last = int(began), int(ended)
    if entry.action.startswith(REFLOG_ACTION):
        return first < entry.second < last
    if entry.action.startswith(_SWITCH):
        return first < entry.second <= last
    return first <= entry.second <= last
