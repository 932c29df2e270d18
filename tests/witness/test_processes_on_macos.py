"""Naming and tracing a process where psutil behaves as it does on macOS."""

import os
import sys

import psutil

from petbridge.hooks.origin import ancestors_of, variable_of
from petbridge.witness.processes import Process


def test_a_process_still_runs_after_the_boot_time_has_moved(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        patch.setattr(psutil, "MACOS", True)
        process, unshifted = Process.of(os.getpid()), psutil.Process.create_time
        patch.setattr(psutil.Process, "create_time", lambda self: unshifted(self) + 600)
        assert process.is_running()
        assert Process.begun_at(process.pid, process.started) == process


def test_a_command_or_environment_that_psutil_fails_on_is_only_unknown(monkeypatch):
    def fail(process):
        raise SystemError("returned a result with an exception set")

    monkeypatch.setattr(psutil.Process, "cmdline", fail)
    monkeypatch.setattr(psutil.Process, "environ", fail)
    ancestors = [(process.pid, command) for process, command in ancestors_of(os.getpid())]
    assert ancestors[:2] == [(os.getpid(), []), (os.getppid(), [])]
    assert variable_of(psutil.Process(), "HOME") is None
