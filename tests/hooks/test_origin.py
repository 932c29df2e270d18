"""Which session a hook belongs to. This process stands for the session's program."""

import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from ding.session import folder, wire
from ding.session.info import Exit, SessionInfo, SessionSpec
from petbridge.hooks import origin
from petbridge.hooks.envelope import Sender

SPEC = SessionSpec("api", ("claude",), "/", "api", "/mail")
INFO = SessionInfo("api", ("claude",), "/", "api", "/mail", os.getpid(), 0, os.getppid())
SENDER = Sender(os.getpid(), os.getpid(), session="api", inbox="api", root="/mail")


@pytest.fixture
def listener(machine):
    folder.sessions_folder(machine.state).mkdir(parents=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(folder.socket_file(machine.state, "api")))
        listener.listen()
        listener.settimeout(10)
        yield listener


@pytest.mark.parametrize(
    "earlier",
    [None, replace(INFO, exit=Exit(at=1)), replace(INFO, pid=2**30, host_pid=2**30)],
    ids=["first start", "restart", "after a crash"],
)
def test_a_hook_that_outruns_the_record_is_still_the_sessions(
    machine, listener, monkeypatch, earlier
):
    monkeypatch.setattr(origin, "RECORD_PATIENCE", 60)
    if earlier:
        folder.write_record(machine.state, folder.Record(SPEC, earlier))
    with ThreadPoolExecutor() as threads:
        traced = threads.submit(origin.trace, machine.state, "claude-code", SENDER)
        with listener.accept()[0] as connection:
            folder.write_record(machine.state, folder.Record(SPEC, INFO))
            connection.sendall(wire.encode(wire.Hello()))
            assert (traced.result().session, traced.result().session_pid) == ("api", INFO.pid)


def test_a_session_host_that_never_answers_does_not_hold_a_hook(machine, listener, monkeypatch):
    monkeypatch.setattr(origin, "RECORD_PATIENCE", 0.01)
    assert origin.trace(machine.state, "claude-code", SENDER).session == ""
