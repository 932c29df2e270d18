"""Blocking calls on sessions, for short commands. From Trio, run them in a thread."""

import socket
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Self, TypeVar

from msgspec.structs import replace

from ding.errors import UserError
from ding.session import folder, wire
from ding.session.info import Exit, SessionInfo

PATIENCE = 15.0
_LISTING_PATIENCE = 2.0
MAX_SEND_BYTES = 1 << 20

Reply = TypeVar("Reply", bound=wire.Message)


class NotRunning(UserError):
    """No session host is running under that name."""


class NoAnswer(UserError):
    """The session host is there, but is stopped or starved, or has lost its socket."""


class ScreenChanged(UserError):
    """The screen is not the one that the keys were meant for. Nothing was typed."""


class Connection:
    def __init__(
        self, home: Path, name: str, patience: float = PATIENCE, to: socket.socket | None = None
    ) -> None:
        """Connects to the session's socket, unless `to` is already connected to its host."""
        self._home, self.name = home, name
        self._decoder = wire.Decoder()
        self.received: deque[wire.Message | bytes] = deque()
        path = folder.socket_file(home, name)
        self.socket = to or socket.socket(socket.AF_UNIX)
        self.socket.settimeout(patience)
        try:
            if to is None:
                self.socket.connect(str(path))
            wire.check_hello(name, self._next())
            self.send(wire.Hello())
        except BaseException as error:
            self.socket.close()
            if isinstance(error, FileNotFoundError | ConnectionRefusedError):
                raise unreachable(home, name) from None
            if isinstance(error, ConnectionError):
                raise not_running(home, name) from None
            if isinstance(error, BlockingIOError):  # its backlog is full
                raise no_answer(home, name) from None
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.socket.close()

    def send(self, item: wire.Message | bytes) -> None:
        self.socket.sendall(wire.encode(item))

    def ask(self, request: wire.Message, expected: type[Reply]) -> Reply:
        try:
            self.send(request)
            while not isinstance(reply := self._next(), expected):
                if isinstance(reply, wire.Refused):
                    raise UserError(reply.reason)
                if isinstance(reply, wire.Stale):
                    raise ScreenChanged(reply.reason)
        except ConnectionError:
            raise not_running(self._home, self.name) from None
        return reply

    def read(self) -> None:
        """Reads more frames into `received`. Raises ConnectionError at the end of the stream."""
        if not (data := self.socket.recv(1 << 18)):
            raise ConnectionResetError
        self.received.extend(self._decoder.feed(data))

    def ending(self) -> Exit:
        """The session's recorded exit, for when its host disconnected without sending one."""
        info = ended_session(self._home, self.name)
        return info.exit if info and info.exit else Exit(at=time.time())

    def _next(self) -> wire.Message | bytes:
        try:
            while not self.received:
                self.read()
        except TimeoutError:
            raise no_answer(self._home, self.name) from None
        return self.received.popleft()


def no_answer(home: Path, name: str) -> NoAnswer:
    record = folder.read_record(home, name)
    which = f" (pid {record.info.host_pid})" if record else ""
    why = "Is it stopped?"
    if not folder.socket_file(home, name).exists():
        why = "Its socket was deleted. Try again in a few seconds, or kill the session."
    return NoAnswer(f"The session host of {name}{which} does not answer. {why}")


def unreachable(home: Path, name: str) -> NotRunning | NoAnswer:
    """The error for a refused connection. macOS also refuses one when the backlog is full."""
    record = folder.read_record(home, name)
    if record and not record.info.exit and folder.is_locked(home, name):
        return no_answer(home, name)
    return not_running(home, name)


def ended_session(home: Path, name: str) -> SessionInfo | None:
    """A session's stored info, always with an `exit`. Call it only once the host is gone."""
    record = folder.read_record(home, name)
    if record is None:
        return None
    return replace(record.info, exit=record.info.exit or Exit(at=time.time()))


def not_running(home: Path, name: str) -> NotRunning:
    if (info := ended_session(home, name)) and info.exit:
        return NotRunning(
            f"Session {name} is not running ({info.exit.describe()}). "
            f"`petbridge pty restart {name}` runs it again."
        )
    known = ", ".join(folder.session_names(home)[:20])
    hint = f"There are: {known}." if known else "Start one with `petbridge pty run -- COMMAND`."
    return NotRunning(f"There is no session named {name}. {hint}")


def find_session(home: Path, name: str) -> SessionInfo | None:
    """A live session as its session host sees it now, or an ended one as it was left."""
    try:
        with Connection(home, name, _LISTING_PATIENCE) as connection:
            return connection.ask(wire.Describe(), wire.Info).info
    except NotRunning:
        return ended_session(home, name)
    except UserError as error:
        record = folder.read_record(home, name)
        return replace(record.info, held=str(error)) if record else None


def list_sessions(home: Path) -> list[SessionInfo]:
    """Live and ended sessions, by name. The live ones have no `exit`."""
    return [info for name in folder.session_names(home) if (info := find_session(home, name))]


def peek(home: Path, name: str, *, scrollback: bool = False) -> str:
    """The screen as plain text. For an ended session, the last screen that it showed."""
    try:
        with Connection(home, name) as connection:
            return connection.ask(wire.Peek(scrollback), wire.Text).text
    except NotRunning:
        record = folder.read_record(home, name)
        if record and record.info.exit:
            return record.screen
        raise


def send(
    home: Path,
    name: str,
    parts: Sequence[tuple[str, str]],
    *,
    delay: float = 0,
    by_agent: bool = False,
) -> None:
    """Type as a person would. Raises UserError unless all of it was typed."""
    try:
        size = sum(len(text.encode()) for _, text in parts)
    except UnicodeEncodeError:
        raise UserError("The text to send must be valid UTF-8.") from None
    if size > MAX_SEND_BYTES:
        raise UserError("That is more than 1 MiB of text. Put it in a file, and send the path.")
    with Connection(home, name, PATIENCE + delay * len(parts)) as connection:
        if dropped := connection.ask(wire.Send(tuple(parts), delay, by_agent), wire.Done).note:
            raise UserError(dropped)


def kill(home: Path, name: str) -> SessionInfo:
    """End the program and all that it started. For an ended session, do nothing."""
    try:
        with Connection(home, name) as connection:
            return connection.ask(wire.Kill(), wire.Info).info
    except (NotRunning, NoAnswer, wire.OtherVersion):
        if (record := folder.read_record(home, name)) is None:
            raise
    if record.info.exit:
        return record.info

    from ding.session.force import force_kill  # Slow to import.

    return force_kill(home, record)
