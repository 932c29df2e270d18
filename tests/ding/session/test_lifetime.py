"""Starting, ending and restarting, through the commands."""

import os
import signal
import socket
import subprocess
import sys

import psutil
import pytest
import trio

from ding.family import runs
from ding.session import control, folder, wire
from ding.session.link import open_link
from tests.support.machine import PETBRIDGE
from tests.support.waiting import PATIENCE, wait_until

pytestmark = pytest.mark.slow


def start(machine, script, *flags):
    machine.run("pty", "run", "-d", "--name", "a", *flags, "--", "sh", "-c", script)
    return control.find_session(machine.state, "a")


def wait_for(machine, text):
    wait_until(lambda: text in control.peek(machine.state, "a"), text)


def refusal(machine, *arguments, **options):
    result = machine.run("pty", *arguments, check=False, **options)
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    return result.stderr


def test_the_exit_status_and_last_screen_outlive_the_program(machine, terminal):
    script = 'echo "$PETBRIDGE_SESSION $ST_AGENT $ST_ROOT"; yes | head -1; exit 7'
    client = terminal("run", "--name", "My_1", "--", "sh", "-c", script, cols=200)
    assert client.wait_for_exit() == 7
    assert b"My_1 my-1" in client.received
    # No "Broken pipe": the host's ignored signals are not inherited.
    assert machine.run("pty", "peek", "My_1").stdout == f"My_1 my-1 {machine.mail}\ny\n"
    [listed] = machine.json("pty", "ls")
    assert (listed["running"], listed["exitCode"]) == (False, 7)
    assert "exited 7" in refusal(machine, "attach", "My_1")
    machine.run("pty", "rm", "My_1")
    assert list((machine.state / "sessions").iterdir()) == []


def test_bad_input_fails_at_once_with_the_reason(machine, puppet):
    program = puppet()
    script = machine.project / "script"
    script.write_text("#!/no/such/shell\n")
    run = ("run", "-d", "--name")
    assert "not executable" in refusal(machine, *run, "b", "./script")
    script.chmod(0o755)
    assert "#! line" in refusal(machine, *run, "b", "./script")
    assert "nope: command not found" in refusal(machine, *run, "b", "nope")
    assert "already running" in refusal(machine, *run, "a", "sh")
    assert "already running" in refusal(machine, "rm", "a")
    assert "cannot name a session" in refusal(machine, *run, "../b", "sh")
    assert "There are: a." in refusal(machine, "peek", "b")
    assert "inside session a" in refusal(machine, "attach", "a", env={"PETBRIDGE_SESSION": "a"})
    assert "Did you mean return?" in refusal(machine, "send", "a", "--seq=x", "--seq=key:retrun")
    assert "UTF-8" in refusal(machine, "send", "a", os.fsdecode(b"\xff"))
    machine.run("pty", "send", "a", "--delay=0", "--seq=é", "--seq=key:Ctrl+U", "--seq=key:up")
    program.wait_to_hear("é\x15\x1b[A".encode())


def test_kill_ends_the_whole_tree_and_frees_the_name(machine):
    daemon = "os.fork() or (os.setsid(), print(os.getpid(), flush=True), time.sleep(99))"
    python = f"{sys.executable} -c 'import os, time; {daemon}'"
    info = start(machine, f"trap '' HUP TERM; (env -i sleep 99 & echo $!); {python}; echo up; cat")
    words = wait_until(lambda: len(w := control.peek(machine.state, "a").split()) == 3 and w)
    family = [psutil.Process(int(pid)) for pid in [info.pid, *words] if pid != "up"]
    machine.run("pty", "kill", "a")
    assert not any(map(runs, family))
    assert machine.json("pty", "ls")[0]["killed"]
    assert start(machine, "cat").exit is None


def test_a_dead_hosts_name_is_free_and_attaching_to_it_says_why(machine):
    host = psutil.Process(start(machine, "cat").host_pid)
    host.kill()
    wait_until(lambda: not runs(host))
    assert "lost its session host" in refusal(machine, "attach", "a")
    assert start(machine, "cat").exit is None


def test_restart_keeps_clients_and_revives_an_ended_session(machine, terminal):
    first = start(machine, 'echo "run $$"; read line')
    client = terminal("attach", "a")
    machine.run("pty", "restart", "a")
    second = control.find_session(machine.state, "a")
    assert second.pid != first.pid
    client.wait_for(f"run {second.pid}".encode())
    client.type(b"\r")
    assert client.wait_for_exit() == 0
    machine.run("pty", "restart", "a")
    wait_for(machine, f"run {control.find_session(machine.state, 'a').pid}")


@pytest.mark.parametrize(("victim", "number"), [("pid", signal.SIGKILL), ("host_pid", None)])
async def test_a_link_hears_of_the_end(machine, victim, number):
    info = start(machine, "cat")
    with trio.fail_after(45):
        async with open_link(machine.state, "a") as link:
            assert (await anext(link)).exit is None
            os.kill(getattr(info, victim), signal.SIGKILL)
            *_, last = [each async for each in link]
    assert (last.exit.signal, last.exit.code, last.exit.killed) == (number, None, False)


def test_a_host_outlives_rubbish_and_tolerates_a_newer_client(machine, puppet):
    program = puppet()
    for rubbish in (b"GET / HTTP/1.1\r\n\r\n", b"J\xff\xff\xff\xff", b"D\0\0\0\1x", b"J\0\0\0\1{"):
        with socket.socket(socket.AF_UNIX) as stranger:
            stranger.connect(str(folder.socket_file(machine.state, "a")))
            stranger.sendall(rubbish)
    newer = b'{"type":"send","parts":[["text","ok"]],"novelty":1}'
    program.host.socket.sendall(b"J" + len(newer).to_bytes(4) + newer)
    program.wait_to_hear(b"ok")
    with pytest.raises(control.UserError, match="does not understand"):
        program.host.ask(wire.Unknown(), wire.Text)


def test_a_detached_session_does_not_keep_its_starters_pipes_open(machine):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    starter = machine.spawn(PETBRIDGE, "pty", "run", "-d", "--name", "a", "--", "cat", **pipes)
    starter.communicate(timeout=PATIENCE)
    assert (starter.returncode, control.find_session(machine.state, "a").exit) == (0, None)
