"""Relaying between a person's terminal and a session host.

One `select` loop and no Trio, which would triple the time to start and add to each key's echo.
"""

import contextlib
import math
import os
import re
import select
import signal
import socket
import struct
import time
from typing import NamedTuple

from ding.errors import UserError
from ding.session import wire
from ding.session.console import STDIN, Console
from ding.session.control import PATIENCE, Connection
from ding.session.info import Exit
from ding.terminal.detach import DetachKey
from ding.terminal.input import Input

# How long the start of a sequence waits for the rest. A lone ESC is most often the Esc key.
_ESCAPE_SECONDS, _SEQUENCE_SECONDS, _PASTE_SECONDS = 0.025, 0.5, 5.0
_THEME_CHANGED = {(Input.REPORT, b"\x1b[?997;%dn" % theme) for theme in (1, 2)}
# q or Ctrl-C, as a plain byte, a kitty key, or with xterm's modifyOtherKeys.
_STOP_WATCHING = re.compile(rb"[q\x03]|\x1b\[(99;(5|69|133|197)(:1)?u|27;5;99~|113(;1(:1)?)?u)")


class Parting(NamedTuple):
    """Why an attachment ended. If neither field is set, the person detached."""

    exit: Exit | None = None
    signal: int | None = None  # a signal that this client received


class Attachment:
    def __init__(
        self, console: Console, connection: Connection, *, watch_only: bool = False
    ) -> None:
        self._console, self._connection, self._watch_only = console, connection, watch_only
        self._detach = DetachKey()
        self._flush_at = math.inf
        self._reading = True

    def run(self) -> Parting:
        # Use the kernel's send timeout, since Python's costs an extra system call for each key.
        self._connection.socket.settimeout(None)
        timeout = struct.pack("ll", int(PATIENCE), 0)
        self._connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, timeout)
        # If the session host has gone, its last messages can still be read.
        with contextlib.suppress(ConnectionError):
            self._connection.send(wire.Adjust(self._console.display()))
            self._take_keys([])
        try:
            while (parting := self._show_output() or self._wait()) is None:
                pass
        except ConnectionError:
            return Parting(self._connection.ending())
        except BlockingIOError:
            name = self._connection.name
            raise UserError(f"Detached: session {name} has stopped reading its input.") from None
        return parting

    def _wait(self) -> Parting | None:
        due = min(self._detach.due, self._flush_at)
        timeout = None if due == math.inf else max(0, due - time.monotonic())
        connection, signals = self._connection.socket.fileno(), self._console.signals
        sources = [signals, connection, STDIN] if self._reading else [signals, connection]
        ready = select.select(sources, [], [], timeout)[0]
        # If the session host has stopped reading, first read what it sent last.
        with contextlib.suppress(ConnectionError):
            if signals in ready:
                if stop := set(os.read(signals, 64)) - {signal.SIGWINCH}:
                    return Parting(signal=stop.pop())
                self._connection.send(wire.Adjust(self._console.display()))
            if STDIN in ready:
                self._read_keys()
            elif self._flush_at <= time.monotonic():
                self._take_keys(self._console.keys.flush())
        if connection in ready:
            self._connection.read()
        return Parting() if self._detach.due <= time.monotonic() else None

    def _read_keys(self) -> None:
        try:
            data = os.read(STDIN, 1 << 16)
        except OSError:
            data = b""
        if data:
            self._take_keys(self._console.keys.feed(data))
        elif self._console.is_terminal:  # the terminal has hung up
            self._detach.due = 0
        else:
            self._reading = False

    def _take_keys(self, pieces: list[tuple[Input, bytes]]) -> None:
        console = self._console
        if console.learn_late(pieces):
            self._connection.send(wire.Adjust(console.display()))
        # The program will ask for the new colours as soon as it gets the theme report.
        if not _THEME_CHANGED.isdisjoint(pieces):
            console.ask_colours()
            self._connection.send(wire.Adjust(console.display()))
        pieces, console.typed_ahead = pieces + console.typed_ahead, []
        now = time.monotonic()
        self._flush_at = now + self._patience()
        if keys := self._detach.sift(pieces, now):
            if not self._watch_only:
                self._connection.send(keys)
            elif _STOP_WATCHING.search(keys):
                self._detach.due = now

    def _patience(self) -> float:
        keys = self._console.keys
        if keys.pasting:
            return _PASTE_SECONDS
        if not keys.held:
            return math.inf
        may_be_key = len(keys.held) <= 2 and keys.held != b"\x1b["
        if may_be_key and not self._console.escape_is_never_a_key:
            return _ESCAPE_SECONDS
        return _SEQUENCE_SECONDS

    def _show_output(self) -> Parting | None:
        while self._connection.received:
            match self._connection.received.popleft():
                case bytes() as data:
                    self._console.show(data)
                case wire.Repaint():
                    self._console.reset()
                case wire.Info(info) if info.exit:
                    return Parting(info.exit)
                case wire.Refused(reason):
                    raise UserError(reason)
        return None
