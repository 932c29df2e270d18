"""A bare pty with a command on it, for tests that must see each byte, in either direction."""

import fcntl
import os
import select
import struct
import termios
import time

from tests.support.waiting import PATIENCE

ATTRIBUTES_QUERY = b"\x1b[c"


class Terminal:
    """It answers DA1, and whatever else `answers` maps, in that order of asking."""

    def __init__(self, machine, *command, cols=80, rows=24, answers=None, env=None):
        self.master, self.slave = os.openpty()
        self.resize(cols, rows)
        self.attributes = termios.tcgetattr(self.slave)
        self.received = bytearray()
        self.answers = (answers or {}) | {ATTRIBUTES_QUERY: b"\x1b[?62c"}
        self.process = machine.spawn(
            *command,
            env=env,
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def close(self):
        os.close(self.master)
        os.close(self.slave)

    def resize(self, cols, rows):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, cols, 0, 0))

    def type(self, keys):
        os.write(self.master, keys)

    def read(self, timeout=0.05):
        if not select.select([self.master], [], [], timeout)[0]:
            return b""
        data = os.read(self.master, 1 << 16)
        self.received += data
        for query, answer in self.answers.items():
            if query in data:
                self.type(answer)
        return data

    def until(self, condition, what):
        """Go on reading, as a terminal does, until `condition()` is true."""
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, f"no {what!r}; got {self.received[-2000:]}"
            self.read()

    def wait_for(self, text, since=0):
        def arrived():
            nonlocal since
            found = self.received.find(text, since) >= 0
            since = max(since, len(self.received) - len(text))
            return found

        self.until(arrived, text)

    def wait_for_exit(self):
        self.until(lambda: self.process.poll() is not None, "exit")
        while self.read(0):
            pass
        return self.process.returncode
