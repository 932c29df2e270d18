"""Finding a program's processes, whatever psutil makes of their start times and environments."""

import os
import subprocess

import psutil
import pytest

from ding.family import Family, start_time


@pytest.fixture
def leader():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env=os.environ | {"MARK": "m"}) as cat:
        yield cat.pid


def test_a_leader_is_still_itself_after_the_boot_time_has_moved(leader, monkeypatch):
    monkeypatch.setattr(psutil, "MACOS", True)
    family = Family(leader, start_time(leader), "MARK", "m")
    unshifted = psutil.Process.create_time
    monkeypatch.setattr(psutil.Process, "create_time", lambda self: unshifted(self) + 600)
    assert family.leader_runs()


def test_a_member_is_found_although_linux_dates_it_over_a_second_early(leader):
    family = Family(leader, start_time(leader) + 1.02, "MARK", "m")
    assert {process.pid for process in family.members()} == {leader}


def test_a_member_is_found_under_a_pid_that_an_older_process_had(leader):
    started = start_time(leader)
    [remembered] = (process for process in psutil.process_iter() if process.pid == leader)
    remembered._create_time = started - 600
    assert {process.pid for process in Family(leader, started, "MARK", "m").members()} == {leader}


def test_an_unreadable_environment_hides_only_its_own_process(leader, monkeypatch):
    def environ(process):
        if process.pid != leader:
            raise SystemError("returned a result with an exception set")
        return {"MARK": "m"}

    monkeypatch.setattr(psutil.Process, "environ", environ)
    family = Family(leader, 0, "MARK", "m")
    assert {process.pid for process in family.members(by_session=False)} == {leader}
