"""`[[session]]` tables."""

import os
import signal

import pytest
import trio

from petbridge.sessions import declared as sessions
from tests.support.waiting import wait_until

CONFIG = """
[[session]]
name = "Keeper"
command = ["sh", "-c", "echo $ST_AGENT $PWD >>runs; exec sleep 600"]
cwd = "~"
restart = true

[[session]]
name = "once"
command = ["sh", "-c", "echo >>once; exit 3"]

[[session]]
name = "broken"
command = ["no-such-program"]
"""


@pytest.mark.slow
def test_declared_sessions_start_outlive_the_hub_and_return_only_after_a_crash(machine):
    def keeper(other_than=None):
        def find():
            live = (each for each in machine.json("pty", "ls") if each["running"])
            return next((e for e in live if e["name"] == "Keeper" and e["pid"] != other_than), None)

        return wait_until(find, hub.output)

    def wait_for_runs(count):
        runs, line = machine.home / "runs", f"keeper {machine.home}\n"
        wait_until(lambda: runs.exists() and runs.read_text() == line * count, hub.output)

    hub = machine.start_hub(CONFIG)
    wait_for_runs(1)
    wait_until(lambda: any("no-such-program" in p for p in hub.get("/health")["problems"]))
    first = keeper()
    os.kill(first["pid"], signal.SIGKILL)
    wait_for_runs(2)
    second = keeper(other_than=first["pid"])
    wait_until((machine.project / "once").exists)
    assert (machine.project / "once").read_text() == "\n"

    hub.stop()
    hub = machine.start_hub(CONFIG)
    wait_until(lambda: hub.get("/health")["problems"])
    assert keeper()["pid"] == second["pid"]

    machine.run("pty", "kill", "Keeper")
    machine.run("pty", "restart", "Keeper")
    wait_for_runs(3)
    assert "Keeper" not in hub.output()
    os.kill(keeper()["hostPid"], signal.SIGKILL)
    wait_for_runs(4)
    assert "Keeper lost its session host" in hub.output()


async def test_the_delay_between_attempts_doubles_up_to_a_minute(
    open_hub, autojump_clock, monkeypatch
):
    attempts = []

    async def fail(self):
        attempts.append(trio.current_time())
        return False

    monkeypatch.setattr(sessions.Keeper, "_start", fail)
    context = open_hub('[[session]]\nname = "a"\ncommand = ["a"]\nrestart = true')
    with trio.move_on_after(200):
        await sessions.DeclaredSessions(context, resume_command=None).run()
    assert [at - attempts[0] for at in attempts] == [0, 1, 3, 7, 15, 31, 63, 123, 183]
