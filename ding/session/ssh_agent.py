"""Letting a session's program reach the SSH agent of the client that attached last.

A forwarded agent's socket ends with its login, and a running program's environment cannot be
changed. So the program's `SSH_AUTH_SOCK` names a symbolic link, which is retargeted.
"""

import contextlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from ding.session import folder

VARIABLE = "SSH_AUTH_SOCK"


class SshAgentLink:
    """Does nothing for a session that began with no SSH agent, so its shell can start its own."""

    def __init__(self, home: Path, name: str, env: Mapping[str, str]) -> None:
        self._path = folder.ssh_agent_file(home, name)
        first = env.get(VARIABLE)
        self._first = self._target = first and self._beyond_sessions(first)
        self.env = {**env, VARIABLE: str(self._path)} if first else env

    def follow(self, clients: Iterable[str]) -> None:
        """Points the link at the first socket that exists in `clients`, which is newest first.

        Failing that, it keeps the current target or, if that is gone, returns to the original one.
        """
        if not (self._first and self._target):
            return
        choices = (*map(self._beyond_sessions, clients), self._target, self._first)
        self._target = next(filter(os.path.exists, choices), self._target)
        draft = self._path.with_name(f".{self._path.name}")
        with contextlib.suppress(OSError):  # the folder is missing until the next repair
            if not (self._path.is_symlink() and os.readlink(self._path) == self._target):
                draft.unlink(missing_ok=True)
                draft.symlink_to(self._target)
                draft.replace(self._path)

    def _beyond_sessions(self, path: str) -> str:
        """Resolves a session's own link, as a client inside a session has, so links never loop."""
        return os.path.realpath(path) if Path(path).parent == self._path.parent else path
