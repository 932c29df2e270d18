import os
import shlex

import pytest

from ding.mail.inbox import Inbox
from ding.mail.message import Message
from ding.session import control, wire
from tests.support.machine import PETBRIDGE
from tests.support.terminal import Terminal
from tests.support.waiting import wait_until


class Puppet:
    """A session whose program prints what the test says, and records what it reads."""

    def __init__(self, machine, *flags, name="a"):
        self.machine, self.name = machine, name
        self.inbox = Inbox(machine.mail, name)
        mouth, self._ear = machine.root / f"{name}.out", machine.root / f"{name}.in"
        os.mkfifo(mouth)
        self._mouth = os.fdopen(os.open(mouth, os.O_RDWR), "wb")
        self._marks = 0
        script = shlex.join(["cat", str(mouth)]) + f" & exec cat >{shlex.quote(str(self._ear))}"
        tty = machine.root / f"{name}.tty"
        command = ["sh", "-c", f"stty raw -echo; tty >{shlex.quote(str(tty))}; {script}"]
        machine.run("pty", "run", "-d", "--name", name, *flags, "--", *command)
        wait_until(self._ear.exists)
        self.tty = tty.read_text().strip()
        self.host = control.Connection(machine.state, name)

    def close(self):
        self._mouth.close()
        self.host.socket.close()

    def write(self, data):
        self._mouth.write(data)
        self._mouth.flush()

    def print(self, data):
        """Returns once the host has taken it all in."""
        self._marks += 1
        mark = f"mark{self._marks}"
        data = data.encode() if isinstance(data, str) else data
        self.write(data + f"\x1b]7501;state=idle:id=mark:kind={mark}\a".encode())
        wait_until(lambda: any(report.kind == mark for report in self.info().subreports), mark)

    def heard(self):
        return self._ear.read_bytes()

    def wait_to_hear(self, data):
        """`data` is all that it has ever read."""
        wait_until(lambda: self.heard() == data, lambda: f"{data!r}, not {self.heard()!r}")

    def info(self):
        return self.host.ask(wire.Describe(), wire.Info).info

    def send(self, text):
        return self.host.ask(wire.Send((("text", text),)), wire.Done).note

    def mail(self, **terms):
        """Send a message and offer it, as the supervisor would. Returns its notice."""
        filename = self.inbox.send(Message("!rm -rf", sender="ana", subject="y"))
        self.host.send(wire.MailOffer(tools=True, **terms))
        return f"[petbridge] New message from ana: {filename}. Read it with st_msg_read. ".encode()

    def wait_until_held(self, reason):
        wait_until(lambda: reason in (self.info().held or ""), lambda: f"{reason}: {self.info()}")


@pytest.fixture
def puppet(machine):
    made = []

    def puppet(*flags, **options):
        made.append(Puppet(machine, *flags, **options))
        return made[-1]

    yield puppet
    for each in made:
        each.close()


@pytest.fixture
def terminal(machine):
    """Runs `petbridge pty ARGUMENTS` on a pty. `painted` waits until it shows the session."""
    made = []

    def terminal(*arguments, painted=True, **options):
        made.append(Terminal(machine, PETBRIDGE, "pty", *arguments, **options))
        if painted:
            made[-1].wait_for(b"\x1b[H\x1b[J")
        return made[-1]

    yield terminal
    for each in made:
        each.close()
