"""The terminal that a person attaches from. Its modes are restored when they leave."""

import contextlib
import fcntl
import os
import select
import signal
import struct
import termios
import time
import tty
from collections.abc import Iterator

from ding.terminal import probe
from ding.terminal.facts import MAX_SIDE, Display
from ding.terminal.input import Input, InputReader
from ding.terminal.modes import DEFAULTS, Modes, set_mode
from ding.terminal.output import Kind, OutputReader

STDIN, STDOUT = 0, 1
# A terminal may answer nothing, so the first wait is short, and late replies count when they come.
_PROBE_SECONDS = 0.25
_ANSWER_SECONDS = 2.0  # for a terminal that has answered before
# Cursor blink, reverse wrap and wheel scrolling keep the person's setting until a program sets one.
_PREFERENCES = (12, 45, 1007)
_SIGNALS = (signal.SIGWINCH, signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT)
_SAVE_TITLE, _RESTORE_TITLE = b"\x1b[22;0t", b"\x1b[23;0t"


class Console:
    def __init__(self, signals: int) -> None:
        self.signals = signals
        self.is_terminal = os.isatty(STDIN) and os.isatty(STDOUT)
        self.keys = InputReader()
        self.typed_ahead: list[tuple[Input, bytes]] = []
        self._findings = probe.Findings()
        self._modes = Modes()
        self._output = OutputReader()
        self._painted = False

    def probe(self) -> None:
        # A terminal that does not know a question may print part of it, hence the erasing.
        self._ask(probe.MODE_QUESTIONS + probe.COLOUR_QUESTIONS + b"\r\x1b[K")

    def restore(self) -> None:
        if self._painted:
            _write(self._modes.undo(self._findings.modes) + _RESTORE_TITLE)
            # Mouse and key reports that are on their way must not land in the shell.
            if self._findings.complete:
                self._ask(b"\x1b[c")

    @property
    def escape_is_never_a_key(self) -> bool:
        """With kitty keys on, Esc is sent as a sequence of its own."""
        return self._findings.keyboard_flags is not None and bool(self._modes.keyboard_flags & 9)

    def display(self) -> Display:
        rows = cols = width = height = 0
        with contextlib.suppress(OSError):
            size = fcntl.ioctl(STDOUT, termios.TIOCGWINSZ, bytes(8))
            rows, cols, width, height = struct.unpack("4H", size)
        default, found = Display(), self._findings
        cols, rows = cols or default.cols, rows or default.rows
        return Display(
            cols=min(cols, MAX_SIDE),
            rows=min(rows, MAX_SIDE),
            cell_pixels=(width // cols, height // rows) if width else default.cell_pixels,
            colours=dict(found.colours),
            kitty_keys=found.keyboard_flags is not None or not found.complete,
        )

    def learn_late(self, pieces: list[tuple[Input, bytes]]) -> bool:
        """Takes in late replies to our queries. Returns True if they complete the probe."""
        if self._findings.complete:
            return False
        for kind, piece in pieces:
            if kind is Input.REPLY:
                self._findings.learn(piece)
        return self._findings.complete

    def ask_colours(self) -> None:
        self._ask(probe.COLOUR_QUESTIONS)

    def reset(self) -> None:
        """Put the modes at their defaults, for a repaint."""
        found = self._findings
        _write(self._modes.undo(found.modes) if self._painted else _SAVE_TITLE)
        self._painted, self._output = True, OutputReader()
        for number, default in DEFAULTS.items():
            if number not in _PREFERENCES and found.modes.get(number, default) != default:
                self.show(set_mode(number, default))
        if found.keyboard_flags:
            self.show(b"\x1b[>0u")

    def show(self, data: bytes) -> None:
        pieces = self._output.feed(data)
        for kind, piece in pieces:
            if kind is Kind.MODE:
                self._modes.follow(piece)
        _write(b"".join([piece for _, piece in pieces]))

    def _ask(self, questions: bytes) -> None:
        _write(questions)
        findings = self._findings
        deadline = time.monotonic() + (_ANSWER_SECONDS if findings.complete else _PROBE_SECONDS)
        findings.complete = False
        while not findings.complete and (left := deadline - time.monotonic()) > 0:
            if not select.select([STDIN], [], [], left)[0] or not (data := os.read(STDIN, 4096)):
                return
            for kind, piece in self.keys.feed(data):
                if kind is Input.REPLY:
                    findings.learn(piece)
                else:
                    self.typed_ahead.append((kind, piece))


@contextlib.contextmanager
def borrow_console() -> Iterator[Console]:
    """Puts the terminal in raw mode. Signals go to `Console.signals` and do not end the process."""
    with _signal_pipe() as signals:
        console = Console(signals)
        attributes = termios.tcgetattr(STDIN) if console.is_terminal else None
        try:
            if attributes:
                tty.setraw(STDIN, termios.TCSADRAIN)
                console.probe()
            yield console
        finally:
            with contextlib.suppress(OSError):  # the terminal itself may have closed
                console.restore()
            if attributes:
                with contextlib.suppress(termios.error):
                    termios.tcsetattr(STDIN, termios.TCSADRAIN, attributes)


def _write(data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(STDOUT, rest) :]
        except BlockingIOError:  # an earlier program left the terminal non-blocking
            select.select([], [STDOUT], [])


@contextlib.contextmanager
def _signal_pipe() -> Iterator[int]:
    """A descriptor from which the number of each signal can be read."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    wakeup = signal.set_wakeup_fd(writer)
    handlers = {number: signal.signal(number, lambda *_: None) for number in _SIGNALS}
    try:
        yield reader
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(wakeup)
        os.close(reader)
        os.close(writer)
