"""Running git in a repository that an agent can write.

The hub is outside every sandbox, and an agent can change a repository's configuration. So git
runs without the programs that a repository can name: hooks, a monitor, filters, merge drivers.
"""

import os
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import trio

from ding.text import shorten

_SECONDS = 120
_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.quotePath": "false",
    "core.safecrlf": "false",
    "core.splitIndex": "false",
}
_ENV = {
    "GIT_OPTIONAL_LOCKS": "0",
    # A partial clone would fetch through a command that the repository names.
    "GIT_ALLOW_PROTOCOL": "",
    # Our own commits go on no branch, and must work for a user who has set no identity.
    "GIT_AUTHOR_NAME": "petbridge",
    "GIT_AUTHOR_EMAIL": "petbridge@localhost",
    "GIT_COMMITTER_NAME": "petbridge",
    "GIT_COMMITTER_EMAIL": "petbridge@localhost",
}


class GitError(Exception):
    """Its text can be shown to the user. `status` and `output` are git's, if it ran."""

    def __init__(self, message: str, status: int = 0, output: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.output = output


@dataclass(frozen=True)
class Git:
    """One checkout. Commands run at its top, and paths are relative to that."""

    top: str
    # From the top down to the folder that was opened: empty, or ending in "/".
    prefix: str = ""
    disabled_filters: frozenset[str] = frozenset()
    env: dict[str, str] = field(default_factory=dict)

    @classmethod
    async def open(cls, folder: str) -> "Git":
        """Raises GitError unless `folder` is in a checkout."""
        plain = cls(folder)
        top = await plain.line("rev-parse", "--show-toplevel")
        prefix = await plain.line("rev-parse", "--show-prefix")
        words = await plain.names("config", "--list", "--show-scope", "--name-only", "-z")
        scoped = zip(words[::2], words[1::2], strict=False)
        own = [key for scope, key in scoped if scope not in ("system", "global")]
        filters = [key for key in own if key.startswith("filter.")]
        drivers = [key for key in own if key.startswith("merge.") and key.endswith(".driver")]
        settings = _SETTINGS | dict.fromkeys(filters, "") | dict.fromkeys(drivers, "false")
        env = {"GIT_CONFIG_COUNT": str(len(settings))}
        for index, (key, value) in enumerate(settings.items()):
            env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        names = frozenset(key.removeprefix("filter.").rpartition(".")[0] for key in filters)
        return cls(top, prefix, names, env)

    def with_index(self, file: Path) -> "Git":
        return replace(self, env=self.env | {"GIT_INDEX_FILE": str(file)})

    async def run(self, *arguments: str, paths: Iterable[str] = ()) -> str:
        """Its output. `paths` go to its standard input, each ended by a NUL."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("GIT_")}
        try:
            with trio.fail_after(_SECONDS):
                done = await trio.run_process(
                    ["git", "-C", self.top, *arguments],
                    stdin=b"".join(os.fsencode(path) + b"\0" for path in paths),
                    capture_stdout=True,
                    capture_stderr=True,
                    env=inherited | _ENV | self.env,
                )
        except subprocess.CalledProcessError as error:
            said = shorten(error.stderr.decode(errors="replace"), 300)
            raise GitError(said, error.returncode, os.fsdecode(error.stdout)) from None
        except OSError as error:
            raise GitError(f"cannot run git: {error.strerror}") from None
        except trio.TooSlowError:
            raise GitError(f"git took over {_SECONDS} s") from None
        return os.fsdecode(done.stdout)

    async def line(self, *arguments: str) -> str:
        return (await self.run(*arguments)).removesuffix("\n")

    async def names(self, *arguments: str, paths: Iterable[str] = ()) -> list[str]:
        """The output of a command that has `-z`."""
        return (await self.run(*arguments, paths=paths)).split("\0")[:-1]

    async def ask(self, *arguments: str) -> str | None:
        """Its one line, or None where git answers no by exiting 1."""
        try:
            return await self.line(*arguments)
        except GitError as error:
            if error.status != 1:
                raise
        return None

    async def commit_of(self, name: str) -> str | None:
        return await self.ask("rev-parse", "--quiet", "--verify", f"{name}^{{commit}}")

    async def commit(self, tree: str, *parents: str) -> str:
        """Make a commit that is on no branch."""
        flags = [f"-p{parent}" for parent in parents]
        return await self.line("commit-tree", "--no-gpg-sign", "-m", "Work so far", *flags, tree)

    async def own_file(self, name: str) -> Path:
        """A file in this checkout's git folder."""
        return Path(await self.line("rev-parse", "--path-format=absolute", "--git-path", name))

    async def shares_repository(self, other: "Git") -> bool:
        return await self.own_file("objects") == await other.own_file("objects")


def printable(path: str) -> str:
    """A file name need not be UTF-8. Its other bytes become `\\xNN`."""
    return os.fsencode(path).decode(errors="backslashreplace")
