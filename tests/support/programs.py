"""System programs that some tests need."""

import shutil
import socket

import pytest


def missing(reason):
    """Skip for a user. In CI, conftest.py makes that a failure."""
    pytest.skip(reason)


def need(program, hint=""):
    """The path of `program`."""
    path = shutil.which(program) or shutil.which(program, path="/usr/sbin:/usr/local/sbin")
    return path or missing(f"{program} is not installed. {hint}".strip())


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
