"""A session host while another process holds the ledger's write lock."""

import contextlib

import psutil
import pytest

from ding.mail.ledger import Ledger
from ding.session import wire
from tests.ding.session.test_mail import CODEX_EMPTY, MENU, pasted, report
from tests.support.waiting import wait_until


def has_ledger_open(pid):
    return any(file.path.endswith("ledger.db") for file in psutil.Process(pid).open_files())


def test_a_dialog_that_opens_during_the_claim_gets_no_keys_and_the_notice_follows(machine, puppet):
    program = puppet("--profile", "codex")
    program.print(CODEX_EMPTY + report("idle"))
    wait_until(lambda: program.info().held is None)
    with contextlib.closing(Ledger(machine.state)) as ledger:
        with ledger.exclusively():
            notice = program.mail()
            wait_until(lambda: has_ledger_open(program.info().host_pid), "the claim to begin")
            program.print(MENU)
            program.wait_until_held("a dialog is open")
        wait_until(lambda: program.info().notices, "the claim to be given back")
        assert (program.heard(), ledger.announced(program.inbox)) == (b"", set())
    program.print(CODEX_EMPTY)
    program.wait_to_hear(pasted(notice))


@pytest.mark.slow
def test_a_locked_ledger_is_named_and_stops_neither_keys_nor_the_notice(machine, puppet):
    program = puppet("--profile", "plain")
    with contextlib.closing(Ledger(machine.state)) as ledger, ledger.exclusively():
        notice = program.mail()
        program.wait_until_held("ledger")
        program.host.ask(wire.Send((("key", "enter"),)), wire.Done)
        program.wait_to_hear(b"\r")
    program.wait_to_hear(b"\r" + notice + b"\r")
