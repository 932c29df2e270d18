"""The program on its pty, and every process that it starts."""

import contextlib
import fcntl
import os
import signal
import struct
import termios
import time
from collections.abc import Mapping
from pathlib import Path

import psutil
from ptyprocess import PtyProcess

from ding import family
from ding.errors import UserError
from ding.processes import UNREADABLE
from ding.session.info import FAMILY_VARIABLE, GRACE_SECONDS, Exit, Launch, SessionSpec
from ding.session.outlet import Outlet
from ding.session.start import find_program
from ding.terminal.facts import Display
from ding.text import visible

_READ_BYTES = 64 << 10
_ECHO_BYTES = 64  # a shorter read is an echoed key, which should not wait for a second read
_IUTF8 = 0x4000  # on Linux and macOS alike; termios names it from Python 3.13
_LOCAL_FLAGS = 3


def environment(home: Path, spec: SessionSpec, env: Mapping[str, str], mark: str) -> dict[str, str]:
    """The environment for a process of this session."""
    env = {key: value for key, value in env.items() if key not in ("COLUMNS", "LINES")} | {
        "PETBRIDGE_HOME": str(home),
        "PETBRIDGE_SESSION": spec.name,
        "PWD": spec.cwd,
        "ST_AGENT": spec.inbox,
        "ST_ROOT": spec.root,
        FAMILY_VARIABLE: mark,
    }
    if env.get("TERM", "") in ("", "dumb"):
        env["TERM"] = "xterm-256color"
    return env


class Child:
    def __init__(self, home: Path, spec: SessionSpec, env: Mapping[str, str], display: Display):
        self.mark = mark = os.urandom(8).hex()
        launch = spec.launch or Launch(spec.command)
        env = environment(home, spec, env, mark) | launch.env
        command = [find_program(spec, env), *launch.command[1:]]
        try:
            self._process = PtyProcess.spawn(
                command, spec.cwd, env, preexec_fn=_prepare, dimensions=(display.rows, display.cols)
            )
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else error
            raise UserError(
                f"Cannot run {visible(spec.command[0])}: {reason}. "
                "If it is a script, check its #! line."
            ) from None
        self._process.delayafterclose = 0
        self.pid: int = self._process.pid
        self.descriptor: int = self._process.fd
        self.started = family.start_time(self.pid)
        self._family = family.Family(self.pid, self.started, FAMILY_VARIABLE, mark)
        os.set_blocking(self.descriptor, False)
        self.input = Outlet(self.descriptor)
        self.killed = False
        self.hung_up = False

    def read(self) -> bytes:
        """Reads the available output. A pty gives 4 KiB at a time, so one wake-up reads several."""
        chunks, size = [], 0
        while size < _READ_BYTES:
            try:
                chunk = os.read(self.descriptor, _READ_BYTES)
            except BlockingIOError:
                break
            except OSError:  # Linux raises EIO when no process has the other end open
                chunk = b""
            self.hung_up = not chunk
            chunks.append(chunk)
            size += len(chunk)
            if not chunk or size < _ECHO_BYTES:
                break
        return b"".join(chunks)

    def resize(self, display: Display) -> None:
        width, height = display.cell_pixels
        pixels = (min(display.cols * width, 0xFFFF), min(display.rows * height, 0xFFFF))
        with contextlib.suppress(OSError):
            size = struct.pack("4H", display.rows, display.cols, *pixels)
            fcntl.ioctl(self.descriptor, termios.TIOCSWINSZ, size)

    def foreground(self) -> int:
        """The process group that has the terminal."""
        try:
            return os.tcgetpgrp(self.descriptor)
        except OSError:
            return 0

    def reads_lines(self) -> bool:
        return bool(self._local_flags() & termios.ICANON)

    def reads_secret(self) -> bool:
        return self._local_flags() & (termios.ICANON | termios.ECHO) == termios.ICANON

    def resume_if_suspended(self) -> None:
        """Sends SIGCONT if the program is in the foreground, and is stopped or not in raw mode."""
        with contextlib.suppress(*UNREADABLE, OSError):
            stopped = psutil.Process(self.pid).status() == psutil.STATUS_STOPPED
            if self.foreground() == self.pid and (stopped or self.reads_lines()):
                os.killpg(self.pid, signal.SIGCONT)

    def _local_flags(self) -> int:
        try:
            return int(termios.tcgetattr(self.descriptor)[_LOCAL_FLAGS])
        except termios.error:
            return 0

    def poll(self) -> Exit | None:
        if self._process.isalive():
            return None
        return Exit(time.time(), self._process.exitstatus, self._process.signalstatus, self.killed)

    async def kill(self) -> None:
        """Ask every process of the session to exit, and kill those that do not."""
        self.killed = True
        await self._family.end(self._family.members(), GRACE_SECONDS)

    def close(self) -> None:
        self._process.close()


def restore_signals() -> None:
    """Resets a child's signals: Python and the detaching shell ignore some, which exec keeps."""
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


def _prepare() -> None:
    restore_signals()
    attributes = termios.tcgetattr(0)
    attributes[0] |= _IUTF8
    termios.tcsetattr(0, termios.TCSANOW, attributes)
