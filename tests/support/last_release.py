"""The last release, taken from git, to run beside today's code."""

import contextlib
import io
import subprocess
import tarfile
from unittest import mock

from tests.support.model import TOP
from tests.support.programs import missing, need

COMMIT = "1bb7c4d"


@contextlib.contextmanager
def last_release(machine):
    """What is started inside this block is the last release, and so are its children."""
    parts = ("ding", "petbridge", "hooks", "firmware", "bridge.toml")
    command = [need("git"), "archive", COMMIT, *parts]
    archive = subprocess.run(command, cwd=TOP, capture_output=True, check=False)
    if archive.returncode:
        missing("This test needs the repository's whole history.")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(machine.root / "old")
    with mock.patch.dict(machine.env, PYTHONPATH=str(machine.root / "old")):
        yield
