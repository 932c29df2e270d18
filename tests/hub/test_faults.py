"""The real hub, with its files deleted, its disk full and few descriptors."""

import resource
import shutil

import psutil
import pytest

from tests.support.programs import missing
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def health(hub):
    return hub.tcp.get("/health").json()


def restored(hub):
    return " ".join(problem for problem in health(hub)["problems"] if "put back" in problem)


def post(hub, message):
    return hub.tcp.post("/events", json={"status": "error", "message": message}).status_code


def limits_of(hub):
    process = psutil.Process(hub.process.pid)
    if not hasattr(process, "rlimit"):
        missing("another process's limits can be reached only on Linux")
    return process.rlimit


@pytest.mark.parametrize("pattern", ["petbridge.db", "petbridge.db-wal"])
def test_what_was_accepted_outlives_the_deletion_of_the_database(machine, hub, pattern):
    assert post(hub, "before") == 202
    (machine.state / pattern).unlink()
    at_once = post(hub, "at once")
    assert at_once in (202, 503)
    wait_until(lambda: post(hub, "after") == 202, hub.output)
    wait_until(lambda: "petbridge.db" in restored(hub), hub.output)
    hub.kill()
    kept = {notification["message"] for notification in machine.start_hub().unread()}
    assert kept == {"before", "after"} | ({"at once"} if at_once == 202 else set())


def test_a_database_put_in_its_place_is_left_alone(machine, hub):
    (machine.root / "backup").write_bytes(b"someone's backup")
    (machine.root / "backup").replace(machine.state / "petbridge.db")
    assert post(hub, "refused") == 503
    (problem,) = health(hub)["problems"]
    assert "another file" in problem
    assert "Restart the hub" in problem
    hub.stop()
    assert (machine.state / "petbridge.db").read_bytes() == b"someone's backup"


def test_it_listens_again_when_its_socket_is_deleted(machine, hub):
    for _ in range(2):
        (machine.state / "hub.sock").unlink()
        wait_until(lambda: machine.run("ls", check=False).returncode == 0, hub.output)
    assert "hub.sock" in restored(hub)
    assert "petbridge.db" not in restored(hub)


@pytest.mark.parametrize("how", ["deleted", "moved"])
def test_the_state_folder_is_made_again_whole(machine, how):
    machine.state.mkdir(mode=0o700)
    (machine.state / "hook.sh").touch()
    hub = machine.start_hub()
    script = wait_until((machine.state / "hook.sh").read_bytes)
    assert post(hub, "before") == 202
    for turn in range(2):
        if how == "moved":
            machine.state.rename(machine.root / f"moved{turn}")
        else:
            shutil.rmtree(machine.state, ignore_errors=True)
        wait_until(lambda: machine.run("ls", check=False).returncode == 0, hub.output)
        wait_until(lambda: post(hub, f"after {turn}") == 202, hub.output)  # noqa: B023
    assert (machine.state / "hook.sh").read_bytes() == script
    assert machine.state.stat().st_mode & 0o777 == 0o700
    assert (machine.state / "settings.json").exists()
    assert "after 1" in (machine.state / "events.jsonl").read_text()
    assert "hub.sock" in restored(hub)
    second = machine.run("run", check=False, env={"PET_BRIDGE_PORT": "0"})
    assert "already running" in second.stderr
    assert "Traceback" not in hub.output()
    hub.kill()
    assert len(machine.start_hub().unread()) == 3


def test_a_full_disk_is_one_problem_that_ends_when_there_is_room(machine, hub):
    rlimit = limits_of(hub)
    rlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    reply = hub.tcp.post("/events", json={"status": "error"})
    assert (reply.status_code, reply.json()["error"]) == (503, "storage_unavailable")
    (problem,) = health(hub)["problems"]
    assert "Free some space" in problem
    assert health(hub)["storageError"]
    assert hub.unread() == []
    rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert (health(hub)["problems"], health(hub)["storageError"]) == ([], None)
    assert post(hub, "kept") == 202


def test_the_limit_on_open_files_is_raised_for_the_hub_alone(machine):
    machine.limit("-Sn 256")
    seen = machine.root / "limit"
    hub = machine.start_hub(
        f'[[session]]\nname = "a"\ncommand = ["sh", "-c", "ulimit -Sn > {seen}; exec cat"]'
    )
    assert limits_of(hub)(resource.RLIMIT_NOFILE)[0] > 256
    assert wait_until(lambda: seen.exists() and seen.read_text(), hub.output) == "256\n"


def test_sessions_and_hooks_work_in_a_state_folder_that_was_made_again(machine, hub):
    machine.run("pty", "run", "-d", "--name", "old", "--", "cat")
    wait_until(hub.agents)
    shutil.rmtree(machine.state, ignore_errors=True)
    wait_until(lambda: "petbridge.db" in restored(hub), hub.output)
    machine.run("pty", "run", "-d", "--name", "new", "--", "cat")
    stop = '{"hook_event_name": "Stop", "session_id": "s", "cwd": "/code/hooked"}'
    machine.run("hook", "claude-code", input=stop)
    wait_until(lambda: len(hub.agents()) == 3, hub.agents)
    assert "Traceback" not in hub.output()
