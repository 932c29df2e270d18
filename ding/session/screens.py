"""Seeing a session's screen in colour, and pressing keys on that very screen. Blocking calls."""

from collections.abc import Sequence
from pathlib import Path

from ding.errors import UserError
from ding.session import control, wire
from ding.terminal.runs import Run

# In every release's refusal of a message that it does not know.
_UNKNOWN_MESSAGE = "does not understand that request"


class OldSessionHost(UserError):
    """It was started by a release that cannot check keys against the screen."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"Session {name} was started by an older petbridge, which cannot check keys against "
            f"the screen. Type in it with `petbridge pty attach {name}`, or start it anew."
        )


def look(home: Path, name: str) -> wire.Snapshot:
    """An old session host gives plain text, and no digest."""
    try:
        return _ask(home, name, wire.Look())
    except OldSessionHost:
        lines = control.peek(home, name).split("\n")
        return wire.Snapshot(tuple((Run(line),) for line in lines), max(map(len, lines)))


def press(home: Path, name: str, digest: str, parts: Sequence[tuple[str, str]]) -> wire.Snapshot:
    """Type if `digest` is still the screen's, and give the screen that follows.

    A part is ("key", NAME) or ("text", TEXT). After ScreenChanged or OldSessionHost, nothing
    was typed.
    """
    return _ask(home, name, wire.Press(digest, tuple(parts)))


def _ask(home: Path, name: str, request: wire.Message) -> wire.Snapshot:
    with control.Connection(home, name) as connection:
        try:
            return connection.ask(request, wire.Snapshot)
        except UserError as error:
            if _UNKNOWN_MESSAGE in str(error):
                raise OldSessionHost(name) from None
            raise
