"""Asking git what changed, and making and removing a task's worktree.

The hub is outside every sandbox, and an agent can write a repository's configuration. So git
runs here without the programs that a repository can name: hooks, a monitor, its own filters.
"""

import hashlib
import os
import posixpath
import stat
import subprocess
from pathlib import Path

import trio

from ding.text import shorten
from petbridge.tasks.records import Baseline, Worktree

MAX_DIRTY_FILES = 20_000
_HASHED_BYTES = 1 << 20
_SECONDS = 120


class GitError(Exception):
    pass


async def prefix_of(folder: str) -> str:
    """The way from the top of its checkout down to `folder`."""
    return (await _run(folder, "rev-parse", "--show-prefix")).removesuffix("\n")


async def head(folder: str) -> str | None:
    try:
        return (await _run(folder, "rev-parse", "--verify", "HEAD")).strip()
    except GitError:
        return None


async def is_worktree_of(folder: str, workspace: str) -> bool:
    """Whether `folder` is to another checkout of the repository what `workspace` is to its own."""
    ask = ("rev-parse", "--path-format=absolute", "--git-common-dir", "--show-prefix")
    try:
        return await _run(folder, *ask) == await _run(workspace, *ask)
    except GitError:
        return False


async def snapshot(folder: str, commit: str | None = None) -> Baseline | None:
    """Of the whole checkout, against `commit` or HEAD. None where git cannot tell."""
    try:
        prefix = await prefix_of(folder)
        commit = commit or await head(folder)
        commit = commit or (await _run(folder, "hash-object", "-t", "tree", os.devnull)).strip()
        diff = ("--name-only", "--no-renames", "--no-relative", "--ignore-submodules=dirty")
        listed = await _guarded(folder, "diff", "-z", *diff, commit, "--")
        others = ("--others", "--exclude-standard", "--full-name")
        listed += await _guarded(folder, "ls-files", "-z", *others, ":/")
    except GitError:
        return None
    names = set(filter(None, listed.split("\0")))
    if len(names) > MAX_DIRTY_FILES:
        return None
    paths = [posixpath.relpath(f"/{name}", f"/{prefix}") for name in names]

    def read() -> dict[str, str]:
        return {_printable(path): _fingerprint(Path(folder, path)) for path in paths}

    return Baseline(commit, await trio.to_thread.run_sync(read, abandon_on_cancel=True))


def differences(before: Baseline, after: Baseline) -> list[str]:
    return sorted({path for path, _ in before.files.items() ^ after.files.items()})


async def add_worktree(workspace: str, worktree: Worktree) -> None:
    """Unless it is there. If only its folder has gone, its branch is checked out again."""
    if await trio.Path(worktree.path, ".git").exists():
        return
    if await _run(workspace, "branch", "--list", worktree.branch):
        await _guarded(workspace, "worktree", "add", "--force", worktree.path, worktree.branch)
    else:
        await _guarded(workspace, "worktree", "add", "-b", worktree.branch, worktree.path)


async def remove_unused_worktree(workspace: str, worktree: Worktree, commit: str) -> bool:
    """Only if it and its branch are still at `commit`, with no file added, even an ignored one."""
    try:
        tips = await _run(worktree.path, "rev-parse", "HEAD", f"refs/heads/{worktree.branch}")
        status = ("status", "--porcelain", "--ignored", "--untracked-files=normal")
        if set(tips.split()) != {commit} or await _guarded(worktree.path, *status):
            return False
        await _guarded(workspace, "worktree", "remove", worktree.path)
        await _guarded(workspace, "branch", "--delete", worktree.branch)
    except GitError:
        return False
    return True


async def _guarded(folder: str, *arguments: str) -> str:
    settings = {"core.hooksPath": os.devnull, "core.fsmonitor": "false"}
    words = (await _run(folder, "config", "--list", "--show-scope", "--name-only", "-z")).split(
        "\0"
    )
    for scope, key in zip(words[::2], words[1::2], strict=False):
        if key.startswith("filter.") and scope not in ("system", "global"):
            settings[key] = ""
    env = {"GIT_CONFIG_COUNT": str(len(settings))}
    for index, (key, value) in enumerate(settings.items()):
        env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return await _run(folder, *arguments, env=env)


async def _run(folder: str, *arguments: str, env: dict[str, str] | None = None) -> str:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    # No transport either: a partial clone would fetch through a command of the repository's.
    quiet = {"GIT_OPTIONAL_LOCKS": "0", "GIT_ALLOW_PROTOCOL": ""}
    try:
        with trio.fail_after(_SECONDS):
            done = await trio.run_process(
                ["git", "-C", folder, *arguments],
                capture_stdout=True,
                capture_stderr=True,
                env=inherited | quiet | (env or {}),
            )
    except subprocess.CalledProcessError as error:
        raise GitError(shorten(error.stderr.decode(errors="replace"), 300)) from None
    except OSError as error:
        raise GitError(f"cannot run git: {error.strerror}") from None
    except trio.TooSlowError:
        raise GitError(f"git took over {_SECONDS} s") from None
    return os.fsdecode(done.stdout)


def _printable(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def _fingerprint(path: Path) -> str:
    try:
        found = path.lstat()
        if stat.S_ISREG(found.st_mode) and found.st_size <= _HASHED_BYTES:
            return f"{found.st_mode} {hashlib.sha256(path.read_bytes()).hexdigest()[:16]}"
    except OSError:
        return "gone"
    return f"{found.st_mode} {found.st_size} {found.st_mtime_ns}"
