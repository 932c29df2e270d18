"""Running `petbridge` as a fork of a process that has already imported all of it.

The tests start thousands of commands and hubs, and each new process would spend most of its time
on imports. A fork has its own environment, folder and streams, as a new process would.
`Machine.spawn`, the soaks and scripts/test-installs start new processes, so they cover the imports.
"""

import contextlib
import gc
import importlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
import traceback
from tempfile import TemporaryFile

OWN_PETBRIDGE = os.path.join(os.path.dirname(sys.executable), "petbridge")
# Python or the loader reads these as a process starts, so a fork would ignore them.
_READ_AT_START = ("LANG", "LC_", "LD_", "PYTHON")
_LOCALE = {"LANG": "C.UTF-8"}


class Forker:
    """The test's end of the process that forks."""

    def __init__(self):
        self._socket, theirs = socket.socketpair()
        command, env = [sys.executable, "-P", __file__], _LOCALE | {"HOME": "/nonexistent"}
        with theirs:
            self._process = subprocess.Popen(command, stdin=theirs, cwd="/", env=env)

    def can_run(self, program, env):
        read_at_start = {k: v for k, v in env.items() if k.startswith(_READ_AT_START)}
        return program == OWN_PETBRIDGE and read_at_start == _LOCALE

    def start(self, command, cwd, env, streams):
        """`streams` are the descriptors of standard input, output and error."""
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._socket, [b"."], [theirs.fileno(), *streams])
        request = [command, str(cwd), {name: os.fspath(value) for name, value in env.items()}]
        ours.sendall(json.dumps(request).encode() + b"\n")
        return Fork(command, ours)

    def run(self, command, cwd, env, input, timeout):
        """As `subprocess.run`, but the streams are files."""
        with contextlib.ExitStack() as stack:
            files = [stack.enter_context(TemporaryFile("w+", encoding="utf-8")) for _ in range(3)]
            files[0].write(input)
            files[0].seek(0)
            fork = stack.enter_context(self.start(command, cwd, env, [f.fileno() for f in files]))
            stack.callback(fork.kill)
            status = fork.wait(timeout)
            for file in files:
                file.seek(0)
            return subprocess.CompletedProcess(command, status, files[1].read(), files[2].read())

    def close(self):
        self._socket.close()
        self._process.wait()


class Fork:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, command, reports):
        self.args, self.returncode, self._reports = command, None, reports
        self.pid = int(self._read())

    def _read(self):
        return self._reports.recv(12, socket.MSG_WAITALL)

    def poll(self, timeout=0):
        if self.returncode is None:
            (poller := select.poll()).register(self._reports, select.POLLIN)
            if poller.poll(None if timeout is None else 1000 * timeout):
                with self._reports:
                    # Ctrl-C ends the process that reports, too.
                    self.returncode = int(self._read() or -signal.SIGINT)
        return self.returncode

    def wait(self, timeout=None):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.wait()


def _serve():
    from petbridge.cli.root import COMMANDS

    for name in ("hub.serving", *(f"cli.{command}" for command in COMMANDS)):
        importlib.import_module(f"petbridge.{name}")
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests = socket.socket(fileno=os.dup(0))
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        if os.fork() == 0:
            try:
                requests.close()
                _run_and_report(socket.socket(fileno=descriptors[0]), descriptors[1:])
            finally:
                os._exit(1)  # Also in a command's own process, after a fault in this file.
        for descriptor in descriptors:
            os.close(descriptor)


def _run_and_report(reports, streams):
    """Forks once more, since only a parent can learn an exit status."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with reports.makefile("rb") as file:
        request = json.loads(file.readline())
    if (pid := os.fork()) == 0:
        reports.close()
        os._exit(_run(*request, streams))
    reports.sendall(b"%12d" % pid)
    reports.sendall(b"%12d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _run(command, cwd, env, streams):
    from petbridge.cli import main

    for number, name in enumerate(("stdin", "stdout", "stderr")):
        os.dup2(streams[number], number)
        os.close(streams[number])
        mode, errors = "w" if number else "r", getattr(sys, name).errors
        # Standard error is flushed at each line, as in a new process.
        stream = open(number, mode, 1 if number == 2 else -1, errors=errors, newline="\n")  # noqa: SIM115
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)
    try:
        os.chdir(cwd)
        os.environ.clear()
        os.environ.update(env)
        time.tzset()
        sys.argv = command
        main()
    except SystemExit as ended:
        if isinstance(ended.code, str):
            print(ended.code, file=sys.stderr)
            return 1
        return ended.code or 0
    except BaseException:
        traceback.print_exc()
        return 1
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
    return 0


if __name__ == "__main__":
    _serve()
