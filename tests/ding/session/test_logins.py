"""What a program expects of the login that it runs in: job control, and an SSH agent."""

import os
import sys

import psutil
import pytest

from ding.session import control
from tests.ding.session.test_lifetime import start, wait_for
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

SUSPENDS = """
import os, signal, sys, termios, tty
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCONT])
cooked = termios.tcgetattr(0)
tty.setraw(0)
print("ready", flush=True)
os.read(0, 1)
termios.tcsetattr(0, termios.TCSANOW, cooked)
print("suspended", flush=True)
os.kill(0, getattr(signal, sys.argv[1]))
signal.sigwait([signal.SIGCONT])
print("continued")
"""


@pytest.mark.parametrize(("key", "how"), [("ctrl+z", "SIGSTOP"), ("ctrl+b", "SIGTSTP")])
def test_a_program_that_suspends_itself_is_continued(machine, key, how):
    machine.run("pty", "run", "-d", "--name", "a", "--", sys.executable, "-c", SUSPENDS, how)
    wait_for(machine, "ready")
    control.send(machine.state, "a", [("key", key)])
    wait_for(machine, "continued")


def test_the_program_reaches_the_ssh_agent_of_the_latest_client(machine, terminal):
    logins = [machine.root / name for name in ("first", "second", "third")]
    first, second, third = ({"SSH_AUTH_SOCK": str(path)} for path in logins)
    for path in logins:
        path.touch()
    machine.run("pty", "run", "-d", "--name", "a", "cat", env=first)
    seen = psutil.Process(control.find_session(machine.state, "a").pid).environ()["SSH_AUTH_SOCK"]

    def reaches(login):
        wait_until(lambda: os.path.realpath(seen) == os.path.realpath(login["SSH_AUTH_SOCK"]))

    reaches(first)
    earlier = terminal("attach", "a", env=second)
    reaches(second)
    later = terminal("attach", "a", env=third)
    reaches(third)
    later.type(b"\x1c")
    reaches(second)
    logins[1].unlink()
    earlier.type(b"\x1c")
    reaches(first)


def test_a_session_that_began_with_no_ssh_agent_is_given_none(machine):
    assert "SSH_AUTH_SOCK" not in psutil.Process(start(machine, "cat").pid).environ()
