"""System programs that some tests need."""

import contextlib
import itertools
import os
import shutil
import socket

import pytest

# Each parallel worker has its own ports, below those that the system hands out for port 0.
_PORTS_EACH = 200
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_FIRST_PORT = 20_000 + _WORKER * _PORTS_EACH
_ports = itertools.cycle(range(_FIRST_PORT, _FIRST_PORT + _PORTS_EACH))


def missing(reason):
    """Skip for a user. In CI, conftest.py makes that a failure."""
    pytest.skip(reason)


def need(program, hint=""):
    """The path of `program`."""
    path = shutil.which(program) or shutil.which(program, path="/usr/sbin:/usr/local/sbin")
    return path or missing(f"{program} is not installed. {hint}".strip())


def free_port():
    """A port that nothing listens on, and that no test running beside this one will be given."""
    for _ in range(_PORTS_EACH):
        port = next(_ports)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("all of this worker's ports are in use")
