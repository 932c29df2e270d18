"""A quick command does the same in the standby as in its own process, and runs once."""

import contextlib
import os
import signal
import subprocess
import sys

import psutil
import pytest

from ding.family import runs
from tests.support.caller import Caller
from tests.support.machine import PETBRIDGE
from tests.support.terminal import Terminal
from tests.support.waiting import PATIENCE, wait_until

pytestmark = pytest.mark.slow

# Has Python name each module that it imports, on standard error.
NAMING_IMPORTS = {"PYTHONPROFILEIMPORTTIME": "1"}


def is_handed_over(machine, **env):
    return " click\n" not in machine.run("summary", env=NAMING_IMPORTS | env).stderr


@pytest.fixture
def standby(machine, hub):
    wait_until(lambda: is_handed_over(machine))
    [process] = psutil.Process(hub.process.pid).children()
    return process


@pytest.fixture
def waiting(machine, hub, standby):
    """A `prompt --wait` whose agent never finishes, and the fork that runs it."""
    agent = Caller(machine)
    agent.hook("SessionStart")
    agent.hook("UserPromptSubmit")
    wait_until(lambda: [each["channel"] for each in hub.agents()] == ["mod"])

    def start():
        """None if a busy machine made it run the command itself."""
        earlier = standby.children()
        before = len(hub.get("/agents/shop/prompts")["prompts"])
        words = (PETBRIDGE, "prompt", "shop", "go", "--wait")
        process = machine.spawn(*words, stderr=subprocess.PIPE, text=True)
        wait_until(lambda: len(hub.get("/agents/shop/prompts")["prompts"]) > before)
        forks = [fork for fork in standby.children() if fork not in earlier and runs(fork)]
        return forks and (process, forks[0])

    yield wait_until(start)
    agent.leave()


def test_it_uses_the_callers_input_variables_folder_and_exit_status(machine, standby):
    env = NAMING_IMPORTS | {"ST_AGENT": "ana", "ST_ROOT": "mail"}

    def send():
        sent = machine.run("msg", "send", "bob", input="héllo\n", env=env)
        return " click\n" not in sent.stderr and sent.stdout.strip()

    file = machine.project / "mail/bob/inbox" / wait_until(send)
    assert file.read_text() == "---\nfrom: ana\n---\nhéllo\n"
    assert machine.run("status", "--bad", check=False).returncode == 2
    refused = machine.run("prompt", "a", "x" * 100_000, check=False, env={"PETBRIDGE_TASK": "1"})
    assert refused.returncode == 1
    assert "an agent is running this" in refused.stderr


def test_it_colours_the_callers_terminal(machine, hub, standby):
    hub.post("/events", {"task": "build", "status": "error"})
    with contextlib.closing(Terminal(machine, PETBRIDGE, "summary")) as terminal:
        terminal.until(lambda: b"\x1b[31m1 error" in terminal.received, "a red line")


def test_it_never_reads_the_callers_terminal(machine, standby):
    words = ("env", "PYTHONPROFILEIMPORTTIME=1", PETBRIDGE, "prompt", "a", "-")
    with contextlib.closing(Terminal(machine, *words)) as terminal:
        terminal.until(lambda: b" click\r\n" in terminal.received, "its own imports")


def test_a_stalled_standby_costs_no_command_and_runs_none_again(machine, standby):
    standby.suspend()
    sent = machine.run("msg", "send", "bob", "-m", "once").stdout.strip()
    standby.resume()
    wait_until(lambda: is_handed_over(machine) and not standby.children())
    assert os.listdir(machine.mail / "bob/inbox") == [sent]


def test_it_is_started_again_and_ends_with_a_killed_hub(machine, hub, standby):
    standby.kill()
    wait_until(lambda: is_handed_over(machine))
    [second] = psutil.Process(hub.process.pid).children()
    hub.kill()
    wait_until(lambda: not runs(second))
    assert machine.run("summary", check=False).stdout == "no hub\n"


def test_a_caller_that_differs_from_it_runs_its_own_commands(machine, standby):
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert not is_handed_over(machine, **ascii_locale)
    program = """import io, sys, petbridge.cli
sys.argv, sys.stdout = ["petbridge", "summary"], io.StringIO()
try: petbridge.cli.main()
except SystemExit: sys.exit(sys.stdout.getvalue() != "no agents\\n")"""
    assert machine.spawn(sys.executable, "-c", program).wait(PATIENCE) == 0


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 1), (signal.SIGKILL, -9)])
def test_ending_the_caller_ends_its_command(waiting, number, status):
    caller, fork = waiting
    caller.send_signal(number)
    assert ("Aborted!" in caller.communicate(timeout=PATIENCE)[1]) == (number == signal.SIGINT)
    assert caller.returncode == status
    wait_until(lambda: not runs(fork))


def test_a_command_outlasts_the_hub_and_its_caller_hears_if_it_is_killed(hub, standby, waiting):
    caller, fork = waiting
    hub.stop()
    wait_until(lambda: not runs(standby))
    assert any("The hub has gone" in line for line in caller.stderr)
    fork.kill()
    assert "was killed" in caller.stderr.read()
    assert caller.wait() == 1
