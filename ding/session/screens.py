"""Reading a session's screen in colour, and pressing keys only if it is unchanged. Blocking."""

from collections.abc import Sequence
from pathlib import Path

from ding.session import control, wire


def look(home: Path, name: str) -> wire.Snapshot:
    return _ask(home, name, wire.Look())


def press(home: Path, name: str, digest: str, parts: Sequence[tuple[str, str]]) -> wire.Snapshot:
    """Types `parts` if `digest` still matches the screen, and returns the screen that follows.

    A part is ("key", NAME) or ("text", TEXT). After ScreenChanged, nothing was typed.
    """
    return _ask(home, name, wire.Press(digest, tuple(parts)))


def _ask(home: Path, name: str, request: wire.Message) -> wire.Snapshot:
    with control.Connection(home, name) as connection:
        return connection.ask(request, wire.Snapshot)
