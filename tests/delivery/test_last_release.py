"""A session that the last release started, under today's hub."""

import io
import subprocess
import tarfile

import pytest

from tests.support.model import TOP
from tests.support.programs import missing, need
from tests.support.stand_in import StandIn
from tests.support.waiting import wait_until

LAST_RELEASE = "1bb7c4d"


@pytest.mark.slow
def test_it_gets_its_mail_and_says_why_it_gets_no_prompt(machine, start_inner_hub, monkeypatch):
    command = [need("git"), "archive", LAST_RELEASE, "ding", "petbridge"]
    archive = subprocess.run(command, cwd=TOP, capture_output=True, check=False)
    if archive.returncode:
        missing("This test needs the repository's whole history.")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(machine.root / "old")
    with monkeypatch.context() as old:
        old.setitem(machine.env, "PYTHONPATH", str(machine.root / "old"))
        bob = StandIn(machine)
    hub = start_inner_hub()
    hub.wait_for("bob", channel="keys")

    prompt = hub.prompt("bob", "hello")
    filename = machine.run("msg", "send", "bob", "-m", "hi").stdout.strip()

    wait_until(bob.notices)
    wait_until(lambda: "earlier petbridge" in hub.held(prompt), lambda: hub.held(prompt))
    assert [filename in notice for notice in bob.notices()] == [True]
