"""What a delegator may do, and which changes were not asked for. No I/O."""

import posixpath
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import PurePath

from petbridge.tasks.inputs import Caller
from petbridge.tasks.records import Attempt, Task
from petbridge.tasks.views import Changes


def within(path: PurePath, own: PurePath, roots: Iterable[PurePath]) -> bool:
    """Whether `path` is inside the caller's `own` folder or one of `roots`. All are real paths.

    An `own` of `/` grants nothing, since desktop apps start their MCP servers there.
    """
    places = [*roots, own] if own.name else roots
    return any(path.is_relative_to(place) for place in places)


def why_not_allow(permissions: str, caller: Caller, delegator: Caller) -> str | None:
    """Returns why `caller` may not allow a worker's request, or None. Anyone may deny one."""
    if not (caller.agent or caller.task):
        return None
    if permissions != "delegator":
        return "Only a person can allow this worker's requests. The user has been asked."
    if (caller.inbox, caller.task) != (delegator.inbox, delegator.task):
        return "Only a person, or the agent that delegated this task, can allow its requests."
    return None


def compare(task: Task, attempt: Attempt) -> Changes | None:
    if attempt.changed is None:
        return None
    changed, reported = set(attempt.changed), _reported(task, attempt)
    unreported, reported_only = sorted(changed - reported), sorted(reported - changed)
    return Changes(sorted(changed), unreported, reported_only, outside_allowed(task, changed))


def outside_allowed(task: Task, paths: Iterable[str]) -> list[str]:
    allowed = _relative(task, task.brief.allowed_paths) or {"."}
    forbidden = _relative(task, task.brief.forbidden_paths)
    return sorted(path for path in paths if not covers(allowed, path) or covers(forbidden, path))


def covers(patterns: Iterable[str], path: str) -> bool:
    """Whether a pattern names `path` or a folder above it. `*` crosses folders, as in git."""
    outside = path.startswith("../")
    names = [path, *map(str, PurePath(path).parents)]
    return any(
        pattern == name
        or fnmatchcase(name, pattern)
        or fnmatchcase(name, pattern.replace("**/", ""))
        for pattern in patterns
        if pattern.startswith("..") == outside
        for name in names
    )


def _reported(task: Task, attempt: Attempt) -> set[str]:
    return _relative(task, attempt.report.files_changed if attempt.report else ())


def _relative(task: Task, paths: Iterable[str]) -> set[str]:
    """Make `paths` relative to the task's folder. Absolute ones may be under its workspace too."""
    bases, found = (task.folder, task.workspace, task.brief.workspace), set()
    for path in paths:
        plain = PurePath(posixpath.normpath(path.strip()))
        base = next((base for base in bases if plain.is_relative_to(base)), None)
        found.add(str(plain.relative_to(base) if base else plain))
    return found
