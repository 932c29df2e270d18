"""Running git in a repository that an agent can write.

The hub is outside every sandbox, and an agent can change a repository's configuration. So git
runs without the programs that a repository can name: hooks, a monitor, filters, merge drivers.
The exception is the filters and drivers that were set when a person made the worktree.
"""

import hashlib
import os
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, NamedTuple

import trio

from ding.text import shorten
from petbridge.core.worktrees import Worktree
from petbridge.flow.groups import ungrouped

MARK_VARIABLE = "PETBRIDGE_WORK_MARK"
# How a reflog entry begins if petbridge has made it.
REFLOG_ACTION = "petbridge"
_SECONDS = 600
_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.quotePath": "false",
    "core.safecrlf": "false",
    "core.splitIndex": "false",
}
_ENV = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    # A partial clone would fetch through a command that the repository names.
    "GIT_ALLOW_PROTOCOL": "",
    # Our own commits go on no branch, and must work for a user who has set no identity.
    "GIT_AUTHOR_NAME": "petbridge",
    "GIT_AUTHOR_EMAIL": "petbridge@localhost",
    "GIT_COMMITTER_NAME": "petbridge",
    "GIT_COMMITTER_EMAIL": "petbridge@localhost",
}


class GitError(Exception):
    """The message can be shown to the user. `status` and `output` are git's, if git ran."""

    def __init__(self, message: str, status: int = 0, output: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.output = output


class Checkout(NamedTuple):
    """A line of `git worktree list`."""

    path: str
    head: str
    branch: str
    is_locked: bool


@dataclass(frozen=True)
class Git:
    """One checkout. Commands run at its top, and paths are relative to that."""

    top: str
    # The path from `top` to the folder that was opened: empty, or ending in "/".
    prefix: str = ""
    # A digest of each of the repository's own settings that names a filter or a merge driver.
    programs: tuple[str, ...] = ()
    disabled_filters: frozenset[str] = frozenset()
    settings: dict[str, str] = field(default_factory=_SETTINGS.copy)
    env: dict[str, str] = field(default_factory=dict)

    @classmethod
    async def open(cls, folder: str, trusting: Worktree | None = None) -> "Git":
        """Raises GitError unless `folder` is in a checkout, or is a bare repository."""
        plain, programs = cls(folder), dict[str, str]()

        async def read_programs() -> None:
            programs.update(await plain._programs())

        # Run both git commands at once, since one landing opens a repository some 25 times.
        with ungrouped(GitError):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(read_programs)
                top, prefix = await plain._top_and_prefix()
        trusted = trusting.trusted if trusting else ()
        off = [key for digest, key in programs.items() if digest not in trusted]
        settings = _SETTINGS | {key: "" if key.startswith("filter.") else "false" for key in off}
        filters = {k.partition(".")[2].rpartition(".")[0] for k in off if k.startswith("filter.")}
        given = {"PATH": trusting.search_path, MARK_VARIABLE: trusting.mark} if trusting else {}
        env = {name: value for name, value in given.items() if value}
        return cls(top, prefix, tuple(programs), frozenset(filters), settings, env)

    def with_index(self, file: Path) -> "Git":
        """Returns a Git that uses `file` as its index, with sparse checkout turned off."""
        whole = {"core.sparseCheckout": "false", "index.sparse": "false"}
        env = self.env | {"GIT_INDEX_FILE": str(file)}
        return replace(self, settings=self.settings | whole, env=env)

    def environment(self) -> dict[str, str]:
        env = without_repository(os.environ.items()) | _ENV | self.env
        env["GIT_CONFIG_COUNT"] = str(len(self.settings))
        for index, (key, value) in enumerate(self.settings.items()):
            env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        return env

    async def run(
        self,
        *arguments: str,
        paths: Iterable[str] = (),
        stdin: bytes | IO[bytes] = b"",
        stdout: IO[bytes] | None = None,
    ) -> str:
        """Run git and return its output. `paths` go to standard input, each ended by a NUL."""
        try:
            with trio.fail_after(_SECONDS):
                done = await trio.run_process(
                    ["git", "-C", self.top, *arguments],
                    stdin=os.fsencode("".join(f"{path}\0" for path in paths)) or stdin,
                    capture_stderr=True,
                    env=self.environment(),
                    **({"stdout": stdout} if stdout else {"capture_stdout": True}),
                )
        except subprocess.CalledProcessError as error:
            said = shorten(error.stderr.decode(errors="replace"), 300)
            raise GitError(said, error.returncode, os.fsdecode(error.stdout or b"")) from None
        except OSError as error:
            raise GitError(f"cannot run git: {error.strerror}") from None
        except ValueError:
            raise GitError("a path or a name cannot hold a NUL character") from None
        except trio.TooSlowError:
            raise GitError(f"git took over {_SECONDS} s") from None
        return os.fsdecode(done.stdout or b"")

    async def line(self, *arguments: str) -> str:
        return (await self.run(*arguments)).removesuffix("\n")

    async def names(self, *arguments: str, paths: Iterable[str] = ()) -> list[str]:
        """Run a command that has `-z`, and split its output at the NULs."""
        return (await self.run(*arguments, paths=paths)).split("\0")[:-1]

    async def ask(self, *arguments: str) -> str | None:
        """Returns git's output, or None if git answers no by exiting 1."""
        try:
            return await self.line(*arguments)
        except GitError as error:
            if error.status != 1:
                raise
        return None

    async def is_ancestor(self, earlier: str, later: str) -> bool:
        return await self.ask("merge-base", "--is-ancestor", earlier, later) is not None

    async def commit_of(self, name: str) -> str | None:
        return await self.ask(
            "rev-parse", "--quiet", "--verify", "--end-of-options", f"{name}^{{commit}}"
        )

    async def tip_of(self, branch: str) -> str | None:
        return await self.commit_of(f"refs/heads/{branch}") if branch else None

    async def tree_of(self, name: str) -> str:
        return await self.line("rev-parse", "--verify", f"{name}^{{tree}}")

    async def empty_tree(self) -> str:
        return await self.line("hash-object", "-t", "tree", os.devnull)

    async def branch(self) -> str:
        """Returns the branch that is checked out, or "" if HEAD is detached."""
        return await self.line("branch", "--show-current")

    async def commit(self, tree: str, *parents: str) -> str:
        """Make a commit that is on no branch."""
        flags = [f"-p{parent}" for parent in parents]
        return await self.line("commit-tree", "--no-gpg-sign", "-m", "Work so far", *flags, tree)

    async def reset_to(self, commit: str) -> None:
        """Move HEAD and the index to `commit`, and leave the files as they are."""
        named = replace(self, env=self.env | {"GIT_REFLOG_ACTION": REFLOG_ACTION})
        await named.run("reset", "--quiet", "--mixed", commit)

    async def own_file(self, name: str) -> Path:
        """A file in this checkout's git folder."""
        return Path(await self.line("rev-parse", "--path-format=absolute", "--git-path", name))

    async def has_hook(self, name: str) -> bool:
        """Whether the user's own git would run a hook of this name."""
        return await trio.Path(await replace(self, settings={}).own_file(f"hooks/{name}")).exists()

    async def shares_repository(self, other: "Git") -> bool:
        return await self.own_file("objects") == await other.own_file("objects")

    async def checkouts(self) -> list[Checkout]:
        """Returns the repository's checkouts, the main one first."""
        listed = await self.run("worktree", "list", "--porcelain", "-z")
        found = []
        for block in listed.split("\0\0")[:-1]:
            facts = dict(line.partition(" ")[::2] for line in block.split("\0"))
            branch = facts.get("branch", "").removeprefix("refs/heads/")
            head = facts.get("HEAD", "")
            found.append(Checkout(facts["worktree"], head, branch, "locked" in facts))
        return found

    async def project(self) -> str:
        """The repository's main checkout, or its own folder if it is bare."""
        own = await self.line("rev-parse", "--absolute-git-dir")
        shared = await self.line("rev-parse", "--path-format=absolute", "--git-common-dir")
        # For a submodule, `git worktree list` names the git folder and not the checkout.
        return self.top if own == shared else (await Git.open((await self.checkouts())[0].path)).top

    async def _top_and_prefix(self) -> tuple[str, str]:
        try:
            both = await self.line("rev-parse", "--show-prefix", "--show-toplevel")
        except GitError:
            if await self.line("rev-parse", "--is-bare-repository") != "true":
                raise
            return self.top, ""
        # Either may hold a line break, but the prefix ends in a slash and the top begins with one.
        end = 0 if both.startswith("\n/") else both.index("/\n/") + 1
        return both[end + 1 :], both[:end]

    async def _programs(self) -> dict[str, str]:
        """Maps the digest of each of the repository's filter and merge settings to its key."""
        words = await self.names("config", "--list", "--show-scope", "-z")
        found = {}
        for scope, setting in zip(words[::2], words[1::2], strict=False):
            key = setting.partition("\n")[0]
            is_driver = key.startswith("merge.") and key.endswith(".driver")
            if scope not in ("system", "global") and (is_driver or key.startswith("filter.")):
                found[hashlib.sha256(os.fsencode(setting)).hexdigest()[:32]] = key
        return found


def without_repository(variables: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Drop the GIT_ variables, which could point git at another repository or index.

    Those for SSH, SSL, LFS and the choice of global and system config stay.
    """
    kept = ("GIT_SSH", "GIT_SSL", "GIT_LFS", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM")
    return {k: v for k, v in variables if k.startswith(kept) or not k.startswith("GIT_")}


def printable(path: str) -> str:
    """A file name need not be UTF-8, so invalid bytes are shown as `\\xNN`."""
    return os.fsencode(path).decode(errors="backslashreplace")
