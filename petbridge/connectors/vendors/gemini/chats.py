"""Which of a folder's conversations a session's Gemini CLI is in. Blocking."""

import os
from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from ding.errors import UserError
from ding.processes import UNREADABLE
from ding.session import control
from ding.session.folder import read_record
from ding.text import squeezed
from petbridge.connectors.history import Turn
from petbridge.connectors.payload import at, text
from petbridge.connectors.records import read_whole, size_of
from petbridge.connectors.row_fields import is_id
from petbridge.connectors.vendors.gemini.arguments import COMMAND_LINE
from petbridge.connectors.vendors.gemini.history import Chat, conversation_in

# How many characters from a prompt's end are used to recognise it on a screen.
_TELLING = 60


class Opened(NamedTuple):
    conversation: str
    path: str


class Chats:
    """Raises one of `UNREADABLE`, or LookupError, if the session's program is gone."""

    def __init__(self, home: Path, session: str) -> None:
        if (kept := read_record(home, session)) is None:
            raise LookupError(f"session {session} has no record")
        self.info, self.has_hooks = kept.info, kept.spec.launch is None
        self._home, self._process = home, psutil.Process(kept.info.pid)
        # The hub's own environment may be a service manager's.
        env = self._process.environ()
        self._folder = Path(env.get("GEMINI_CLI_HOME") or env.get("HOME", "/"), ".gemini")
        self._sizes = self._measure()

    def launched(self) -> str:
        """The conversation id on the program's command line, or an empty string."""
        for option, words in COMMAND_LINE.split(self._process.cmdline()):
            named = words[-1].rpartition("=")[2]
            if option in ("--session-id", "--resume", "-r") and is_id(named) and len(named) > 8:
                return named
        return ""

    def folders(self) -> list[Path]:
        """The folders to watch: the chats folder, or its ancestors until it exists."""
        chats = self._chats()
        if chats and chats.is_dir():
            return [chats]
        return [*(chats.parents[:2] if chats else ()), self._folder, self._folder.parent]

    def open(self, conversation: str) -> Opened | None:
        path = Chat(self._folder, conversation).path()
        return Opened(conversation, path) if path else None

    def latest(self, opened: Opened) -> Turn | None:
        return next(iter(Chat(self._folder, *opened).last(1)), None)

    def moved_to(self, current: Opened | None, taken: Container[str]) -> Opened | None:
        """Returns the conversation that `/clear` or `/resume` has switched to, or None.

        The sign is that another file gains the prompt that this session's screen shows.
        """
        before, self._sizes = self._sizes, self._measure()
        for path, size in self._sizes.items():
            if size == before.get(path) or (current and path == current.path):
                continue
            other = Opened(conversation_in(path), path)
            turn = None if other.conversation in taken else self.latest(other)
            own = turn and current and self.latest(current)
            is_newer = turn and turn.at > (own.at if own else self.info.started)
            if turn and is_newer and not (own and own.prompt == turn.prompt) and self._shows(turn):
                return other
        return None

    def _shows(self, turn: Turn) -> bool:
        prompt = squeezed(turn.prompt)
        echo = f">{prompt}"[-_TELLING:]
        with suppress(UserError):
            return echo in squeezed(control.peek(self._home, self.info.name))
        return False

    def _chats(self) -> Path | None:
        projects = at(read_whole(str(self._folder / "projects.json")), "projects")
        with suppress(*UNREADABLE):
            if name := text(at(projects, os.path.realpath(self._process.cwd()))):
                return self._folder / "tmp" / name / "chats"
        return None

    def _measure(self) -> dict[str, int]:
        chats = self._chats()
        paths = map(str, chats.glob("session-*.jsonl") if chats else ())
        return {path: size_of(path) for path in paths}
