"""Where an install goes, and the commands that it writes."""

import os
import re
import shlex
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

from ding.launch import module_command

# Matches our hook command for any state folder, so that it is replaced after the folder moves.
_OUR_COMMAND = re.compile(r"\[ ! -r (.+/hook\.sh'?) \] \|\| exec /bin/sh \1 ", re.DOTALL)
# Replaces variables of the environment in one thread, to find another account's folders.
OVERRIDES: ContextVar[dict[str, str]] = ContextVar("overrides")


class Setup(NamedTuple):
    # The state folder.
    home: Path
    # The one repository to install for, if not for the user.
    project: Path | None = None

    @property
    def script(self) -> Path:
        return self.home / "hook.sh"

    def command(self, source: str, event: str = "") -> str:
        """A hook's shell line, for sh, bash, zsh and fish alike. It exits 0 with no script.

        Never change it: Codex would ask every user to trust the hooks again.
        """
        script = shlex.quote(str(self.script))
        return f"[ ! -r {script} ] || exec /bin/sh {script} {source} {event}".rstrip()

    def server(self, *flags: str) -> dict[str, Any]:
        """The usual MCP entry. It does not rely on PATH, which is minimal in desktop programs."""
        program, *arguments = module_command("petbridge")
        arguments += ["mcp", *flags]
        return {"command": program, "args": arguments, "env": {"PETBRIDGE_HOME": str(self.home)}}

    def within(self, name: str, users_folder: Path) -> Path:
        """The project's folder called `name`, or else the user's."""
        return self.project / name if self.project else users_folder


def is_our_command(command: object) -> bool:
    return isinstance(command, str) and bool(_OUR_COMMAND.match(command))


def value_of(variable: str) -> str | None:
    return OVERRIDES.get({}).get(variable, os.environ.get(variable))


def path_from(variable: str, default: str | Path) -> Path:
    """The path that an environment variable names, or `default` in the home folder."""
    return Path(value_of(variable) or Path.home() / default).expanduser().absolute()
