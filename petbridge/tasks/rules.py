"""What a delegator may do, and which changes were not asked for. No I/O."""

import posixpath
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePath

from petbridge.tasks.asks import Caller
from petbridge.tasks.records import Attempt, Task
from petbridge.tasks.views import Changes


def within(path: PurePath, own: PurePath, roots: Iterable[PurePath]) -> bool:
    """Of real paths. Desktop apps start their MCP servers in `/`, which is nobody's folder."""
    places = [*roots, own] if own.name else roots
    return any(path.is_relative_to(place) for place in places)


def why_not_allow(permissions: str, caller: Caller, delegator: Caller) -> str | None:
    """Why `caller` may not allow a worker's request. Anyone may deny one."""
    if not (caller.agent or caller.task):
        return None
    if permissions != "delegator":
        return "Only a person can allow this worker's requests. It has been put to them."
    if (caller.inbox, caller.task) != (delegator.inbox, delegator.task):
        return "Only a person, or the agent that delegated this task, can allow its requests."
    return None


def compare(task: Task, attempt: Attempt) -> Changes | None:
    if attempt.changed is None:
        return None

    def relative(paths: Iterable[str]) -> set[str]:
        bases = (task.folder, task.workspace, task.brief.workspace)
        return {_relative(path, bases) for path in paths}

    changed = set(attempt.changed)
    reported = relative(attempt.report.files_changed if attempt.report else ())
    allowed = relative(task.brief.allowed_paths) or {"."}
    forbidden = relative(task.brief.forbidden_paths)
    outside = (path for path in changed if not covers(allowed, path) or covers(forbidden, path))
    return Changes(*map(sorted, (changed, changed - reported, reported - changed, outside)))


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


def _relative(path: str, bases: Sequence[str]) -> str:
    """As git's list has it. An absolute path may start with any of `bases`."""
    plain = PurePath(posixpath.normpath(path.strip()))
    base = next((base for base in bases if plain.is_relative_to(base)), None)
    return str(plain.relative_to(base) if base else plain)
