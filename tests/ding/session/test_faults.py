"""Sessions whose files are deleted, or whose session host is killed or stalled."""

import os
import shutil
import socket
import time

import psutil
import pytest

from ding.family import runs
from ding.follower import Follower
from ding.mail.inbox import Inbox
from ding.mail.message import Message
from ding.mail.status import set_status
from ding.session import control, folder, wire
from ding.supervisor import Supervisor
from tests.ding.session.test_lifetime import refusal, start
from tests.support.waiting import eventually, wait_until

pytestmark = pytest.mark.slow

STUBBORN = "trap '' HUP TERM; sleep 999 & echo $!; wait"


def start_stubborn(machine):
    """Its session host, and the processes that a hang-up does not end."""
    info = start(machine, STUBBORN)
    sleeper = int(wait_until(lambda: control.peek(machine.state, "a").strip()))
    return psutil.Process(info.host_pid), [psutil.Process(info.pid), psutil.Process(sleeper)]


async def supervise(machine, nursery, report=lambda info, mail: None, **options):
    options = {"has_tools": lambda info: True, "gone": lambda name: None} | options
    supervisor = Supervisor(machine.state, max_per_hour=60, report=report, **options)
    await nursery.start(supervisor.run)
    return supervisor


@pytest.mark.parametrize("deleted", ["socket", "state folder"])
async def test_a_session_whose_files_are_deleted_listens_again_and_says_so(
    machine, nursery, deleted
):
    pid = start(machine, "cat").pid
    supervisor = await supervise(machine, nursery)
    assert supervisor.problems() == []
    if deleted == "socket":
        folder.socket_file(machine.state, "a").unlink()
    else:
        shutil.rmtree(machine.state.rename(machine.root / "doomed"))
    restored = ["The files of session a were deleted, and are restored."]
    await eventually(lambda: supervisor.problems() == restored)
    assert [(each["pid"], each["running"]) for each in machine.json("pty", "ls")] == [(pid, True)]
    assert "already running" in refusal(machine, "run", "-d", "--name", "a", "cat")
    machine.run("pty", "run", "-d", "--name", "b", "cat")
    await eventually(lambda: supervisor.link("b"))


def test_kill_ends_a_session_that_has_no_socket(machine):
    host, program = start_stubborn(machine)
    host.suspend()  # so that the socket stays away, as it does under the last release
    folder.socket_file(machine.state, "a").unlink()
    assert "socket was deleted" in machine.json("pty", "ls")[0]["held"]
    assert machine.run("pty", "kill", "a").stdout == "Killed a.\n"
    assert not any(map(runs, [host, *program]))


def test_kill_ends_what_a_killed_session_host_left_behind(machine):
    host, (leader, sleeper) = start_stubborn(machine)
    for process in (host, leader):
        process.kill()
    wait_until(lambda: not (runs(host) or runs(leader)))
    assert runs(sleeper)
    assert machine.run("pty", "kill", "a").stdout == "Killed a.\n"
    assert not runs(sleeper)
    assert machine.json("pty", "ls")[0]["killed"]


def test_a_refusal_from_a_live_session_host_is_not_taken_for_its_end(machine, monkeypatch):
    start(machine, "cat")

    def refuse_as_macos_does_with_a_full_backlog(self, path):
        raise ConnectionRefusedError

    with monkeypatch.context() as patch:
        patch.setattr(socket.socket, "connect", refuse_as_macos_does_with_a_full_backlog)
        info = control.find_session(machine.state, "a")
        assert (info.exit, "does not answer" in info.held) == (None, True)
        program = psutil.Process(info.pid)
        assert control.kill(machine.state, "a").exit.killed
    assert not runs(program)


async def test_a_link_that_fails_in_a_group_affects_only_its_session(
    machine, nursery, puppet, monkeypatch
):
    async def fail_for_a(self, link):
        if self._info.name == "a":
            raise ExceptionGroup("", [wire.WireError("bad frame"), KeyError("a bug")])
        await keep_offering(self, link)

    keep_offering, gone = Follower._keep_offering, []
    monkeypatch.setattr(Follower, "_keep_offering", fail_for_a)
    puppet(name="a")
    other = puppet("--profile", "plain", name="b")
    await supervise(machine, nursery, gone=gone.append)
    await eventually(lambda: "a" in gone)
    other.inbox.send(Message("hi", sender="ana"))
    await eventually(lambda: b"New message from ana" in other.heard())
    assert "b" not in gone


async def test_mail_is_typed_only_while_keys_are_the_channel(machine, nursery, puppet):
    program, keys, unread = puppet("--profile", "plain"), [], []
    supervisor = await supervise(
        machine,
        nursery,
        lambda info, mail: unread.append(mail.unread),
        use_keys=lambda _: bool(keys),
    )
    program.inbox.send(Message("hi", sender="ana"))
    await eventually(lambda: 1 in unread and not program.info().held)
    supervisor.pass_on("a", "working")  # it follows any offer, so that one has been heard by then
    await eventually(lambda: program.info().held == "the agent is working")
    assert program.heard() == b""
    keys.append(True)
    supervisor.pass_on("a", None)
    await eventually(lambda: b"New message" in program.heard())


@pytest.mark.parametrize(("before", "after"), [("available", "offline"), ("dnd", "dnd")])
def test_a_killed_session_is_no_longer_available(machine, before, after):
    start(machine, "cat")
    set_status(Inbox(machine.mail, "a"), before)
    machine.run("pty", "kill", "a")
    assert machine.run("status", "a").stdout == f"{after}\n"


def test_send_fails_when_a_banner_drops_its_keys(machine, puppet):
    program = puppet()
    program.host.send(wire.Banner("A permission request is waiting"))
    wait_until(lambda: program.info().banner)
    assert "keys were dropped" in refusal(machine, "send", "a", "y")
    assert program.heard() == b""


def test_the_hubs_health_tells_of_a_deleted_socket(machine):
    start(machine, "cat")
    hub = machine.start_hub()
    wait_until(hub.agents)
    folder.socket_file(machine.state, "a").unlink()
    wait_until(lambda: "are restored" in hub.socket.get("/health").text)


def test_only_the_latest_ended_sessions_are_kept_and_a_lost_one_is_not_counted(tmp_path):
    names = [f"s{number:03}" for number in range(folder.KEEP_ENDED + 3)]
    folder.sessions_folder(tmp_path).mkdir()
    for age, name in enumerate(names):
        folder.record_file(tmp_path, name).touch()
        os.utime(folder.record_file(tmp_path, name), (time.time() - age,) * 2)
    (folder.sessions_folder(tmp_path) / f"{names[-1]}.sock").touch()
    folder.forget_old(tmp_path)
    assert folder.session_names(tmp_path) == [*names[: folder.KEEP_ENDED], names[-1]]
