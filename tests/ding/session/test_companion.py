"""A server beside a session's program: it starts first, and ends with the session."""

import os
import signal

import psutil
import pytest

from ding.family import runs
from ding.session import control, folder, start
from ding.session.info import Launch, SessionSpec
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

# It starts a process that leaves its group, and a file stands for its socket.
SERVER = (
    'setsid sleep 600 & echo $$ $! $PETBRIDGE_SESSION $SERVERS >"$0.new"; mv "$0.new" "$0"; wait'
)
PROGRAM = 'echo "found $(cat "$0") $PROGRAMS"; read _'


class Pair:
    def __init__(self, machine, server=SERVER):
        self.home = machine.state
        self.socket = folder.companion_socket(self.home, "a")
        launch = Launch(
            ("sh", "-c", PROGRAM, str(self.socket)),
            env={"PROGRAMS": "mine"},
            companion=("sh", "-c", server, str(self.socket)),
            companion_env={"SERVERS": "its"},
            fallback=Launch(("sh", "-c", "echo alone; read _")),
        )
        spec = SessionSpec(
            "a", ("sh",), str(machine.project), "a", str(machine.mail), launch=launch
        )
        self.info = start.start(self.home, spec, env=machine.env)

    def processes(self):
        return [psutil.Process(int(pid)) for pid in self.socket.read_text().split()[:2]]

    def wait_for(self, text):
        wait_until(lambda: text in control.peek(self.home, "a"), text)


def test_it_starts_first_comes_back_when_it_dies_and_restarts_with_the_program(machine):
    pair = Pair(machine)
    first, loose = pair.processes()
    pair.wait_for(f"found {first.pid} {loose.pid} a its mine")
    assert (pair.info.command, pair.info.has_companion) == (("sh",), True)

    first.kill()
    wait_until(lambda: not runs(first) and _names_another(pair, first), "a second server")
    second, also_loose = pair.processes()
    assert control.find_session(machine.state, "a").pid == pair.info.pid

    start.restart(machine.state, "a", profiles=())
    assert not any(map(runs, (second, loose, also_loose)))
    pair.wait_for(f"found {pair.processes()[0].pid}")


def _names_another(pair, server):
    try:
        return pair.processes()[0] != server
    except (FileNotFoundError, psutil.NoSuchProcess):
        return False


@pytest.mark.parametrize("ending", ["quit", "kill", "host killed"])
def test_it_ends_with_the_session_even_if_it_ignores_the_request(machine, ending):
    pair = Pair(machine, "trap '' TERM; " + SERVER)
    server, loose = pair.processes()
    if ending == "quit":
        control.send(machine.state, "a", [("key", "return")], delay=0, by_agent=False)
    elif ending == "kill":
        control.kill(machine.state, "a")
    else:
        os.kill(pair.info.host_pid, signal.SIGKILL)
    wait_until(lambda: not runs(server), "the server's end")
    # As for the program itself: only a kill goes after what was set loose.
    assert runs(loose) == (ending != "kill")


def test_the_program_runs_without_one_that_does_not_start(machine):
    pair = Pair(machine, "exit 2")
    pair.wait_for("alone")
    assert not pair.info.has_companion
