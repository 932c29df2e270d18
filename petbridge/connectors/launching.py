"""The argument and the result of `Connector.launch`, which `planning.py` calls."""

import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from ding.files import write_atomically
from ding.paths import private_folder
from ding.session.info import Launch
from petbridge.connectors.install.parts import Feature, Part
from petbridge.connectors.install.setup import Setup

_HELP_PATIENCE = 20


class LaunchRequest(Struct, frozen=True, kw_only=True):
    """What the user asked to run, and what petbridge would like to add."""

    # The command up to the program's name, as in `npx -y @openai/codex`, and the arguments after.
    program: tuple[str, ...]
    arguments: tuple[str, ...]
    cwd: str
    setup: Setup
    # Whether to open the vendor's own channel, and where a companion must then listen.
    channel: bool
    socket: Path
    # The features to connect for this launch alone: those that `agent add` has not installed.
    connect: frozenset[Feature] = frozenset()

    def usage(self) -> str:
        """What the program's `--help` says, which shows the flags that this version takes."""
        try:
            return subprocess.run(
                [*self.program, "--help"],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                cwd=self.cwd,
                timeout=_HELP_PATIENCE,
            ).stdout.decode(errors="replace")
        except (OSError, subprocess.TimeoutExpired):
            return ""


class Plan(NamedTuple):
    launch: Launch
    # Tells the user what was changed.
    note: str = ""


def write_files(files: Iterable[Part]) -> None:
    """Writes the files that `own_file` and `plugin` describe. Only for petbridge's own folders."""
    for file in files:
        private_folder(file.document.path.parent)
        write_atomically(file.document.path, file.value.encode())
