"""What a person is told when work cannot be merged or removed. No I/O."""

import shlex
from collections.abc import Collection
from itertools import islice

from petbridge.core.access import Refusal, refused
from petbridge.core.worktrees import Worktree
from petbridge.store.connection import StorageError

_LISTED = 20


def some_of(paths: Collection[str]) -> str:
    more = f" and {len(paths) - _LISTED} more" if len(paths) > _LISTED else ""
    return (", ".join(islice(paths, _LISTED)) or "nothing") + more


def command(worktree: Worktree, verb: str, name: str) -> str:
    """Returns the command to suggest.

    `verb` is diff, merge or discard. `name` is the caller's name for the agent or task.
    """
    if worktree.is_task and name == worktree.owner:
        verb = f"task {'dismiss' if verb == 'discard' else verb}"
    return f"petbridge {verb} {shlex.quote(name)}"


def unrecorded(checkout: str, error: StorageError) -> Refusal:
    return Refusal(
        507,
        "merge_unrecorded",
        f"The work is merged into {checkout}, but the hub cannot record that: {error}. "
        f"{error.fix} Then merge again, which only finishes the rest.",
    )


def occupied(names: Collection[str]) -> Refusal:
    first = next(iter(names))
    # An occupant with no name has a description instead, such as "process 123".
    fix = "End it first." if " " in first else f"First: `petbridge stop {first}`."
    return refused(f"{some_of(names)} still runs in its worktree. {fix}")


def conflict(name: str, paths: Collection[str], folder: str, checkout: str, branch: str) -> Refusal:
    onto = shlex.quote(branch) if branch else "COMMIT"
    return refused(
        f"Cannot merge {name}: it conflicts with {checkout} in {some_of(paths)}. Nothing was "
        f"changed. `petbridge merge {shlex.quote(name)} --fix` has its agent resolve that. To do "
        f"it yourself, commit your side, run `git add -A && git commit -m work; git merge {onto}` "
        f"in its worktree, {folder}, and merge again.",
        "merge_conflict",
    )
