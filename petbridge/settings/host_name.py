"""Hosts' names, and the default for `[bridge] name`.

A Mac's host name changes with its network. So the first name seen is kept in the state folder;
otherwise each restart could add a new host to a fleet.
"""

import re
import socket
from contextlib import suppress
from pathlib import Path

from ding.files import write_atomically
from ding.paths import state_home
from ding.text import shorten

HOST_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
FILE_NAME = "host-name"


def default_name(home: Path | None = None) -> str:
    with suppress(OSError, UnicodeDecodeError):
        kept = ((home or state_home()) / FILE_NAME).read_text("utf-8-sig").strip()
        if HOST_NAME.fullmatch(kept):
            return kept
    return re.sub(r"[^A-Za-z0-9_-]", "-", socket.gethostname().partition(".")[0])[:64] or "hub"


def keep_default_name(home: Path) -> None:
    write_atomically(home / FILE_NAME, f"{default_name(home)}\n".encode())


def no_such_host(name: str, known: list[str]) -> str:
    hint = f"There are: {', '.join(known)}." if known else "`petbridge host add` links one."
    return f"No host is called {shorten(name, 64)!r}. {hint}"
