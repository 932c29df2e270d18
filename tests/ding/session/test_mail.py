"""The gate in a real host, on a program that does exactly as the test says."""

import os
import subprocess
import time

from ding.mail.ledger import Ledger
from ding.mail.status import set_status
from ding.session import control, wire
from tests.support.waiting import wait_until

CLEAR = "\x1b[?2004h\x1b[2J\x1b[H"
CODEX_EMPTY = CLEAR + "› \x1b[2mAsk Codex to do anything\x1b[m\x1b[3G"
MENU = CLEAR + "Run it?\r\n› 1. Yes\r\n  2. No\r\n"


def report(state, more=""):
    return f"\x1b]7501;state={state}:app=codex{more}\x1b\\"


def pasted(notice, key=b"\t"):
    return b"\x1b[200~" + notice + b"\x1b[201~" + key


def test_nothing_is_typed_until_each_hold_has_gone_and_then_once(puppet):
    program = puppet("--profile", "codex")
    program.print(MENU)
    notice = program.mail()
    assert program.info().waiting
    for output, reason in [
        (MENU, "a dialog is open"),
        (CLEAR + "Password: ", "input box is not on screen"),
        (report("blocked", ":kind=permission") + CODEX_EMPTY, "a dialog is open"),
        (report("working"), "the agent is working"),
        (report("blocked", ":id=startup/hooks") + report("idle"), "a dialog is open"),
    ]:
        program.print(output)
        program.wait_until_held(reason)
    assert (program.info().notices, program.heard()) == (0, b"")

    program.print(report("clear", ":id=startup"))
    program.wait_to_hear(pasted(notice))
    program.host.send(wire.MailOffer())
    wait_until(lambda: program.info().held is None)
    program.send("!")
    program.wait_to_hear(pasted(notice) + b"!")


def test_a_turn_of_which_only_the_end_is_reported_has_taken_its_prompt(puppet):
    program = puppet("--profile", "codex")
    program.print(CODEX_EMPTY + report("idle"))
    wait_until(lambda: program.info().held is None)
    program.host.ask(wire.Prompt("p1", "go"), wire.Done)
    program.print(CODEX_EMPTY)
    assert not program.info().prompt.taken
    program.print(report("done"))
    assert program.info().prompt.taken


def test_a_turn_that_the_hub_had_named_before_has_not_taken_a_prompt(puppet):
    program = puppet("--profile", "codex")
    program.print(CODEX_EMPTY + report("idle"))
    program.host.send(wire.MailOffer(mail=False, turn="t1"))
    wait_until(lambda: program.info().held is None)
    program.host.ask(wire.Prompt("p1", "go"), wire.Done)
    for turn, taken in (("", False), ("t1", False), ("t2", True)):
        program.host.send(wire.MailOffer(mail=False, turn=turn))
        assert program.info().prompt.taken == taken


def test_a_draft_holds_mail_and_a_dim_suggestion_does_not(puppet):
    program = puppet("--profile", "codex")
    program.print(CODEX_EMPTY + report("idle"))
    program.send("half")
    notice = program.mail()
    program.wait_until_held("draft")  # before the program has even shown it
    program.print(CLEAR + "› half\x1b[3G")  # the cursor at home, as after Ctrl-A
    program.wait_until_held("draft")
    assert program.info().notices == 0
    program.print(CODEX_EMPTY)
    program.wait_to_hear(b"half" + pasted(notice))


def test_each_notice_is_submitted_and_only_a_turn_confirms_it(machine, puppet):
    program, ledger = puppet(), Ledger(machine.state)
    program.print(CODEX_EMPTY + report("idle"))  # which also names the profile
    expected = b""
    for _ in range(3):
        expected += pasted(program.mail())
        program.wait_to_hear(expected)
        program.print(CLEAR + "› [petbridge] New message")
        assert len(ledger.without_receipt(program.inbox)) == 1
        program.print(CODEX_EMPTY + report("working") + report("done"))
        wait_until(lambda: not ledger.without_receipt(program.inbox))
    assert len(program.inbox.unread()) == 3
    ledger.close()


def test_the_status_is_read_again_at_the_last_moment_and_hooks_may_veto(puppet):
    program = puppet("--profile", "codex")
    program.print(CODEX_EMPTY)
    program.wait_until_held("still loading")
    program.print(report("idle") + report("working") + report("clear"))
    program.wait_until_held("still loading")
    program.print(CODEX_EMPTY + "\r\n  esc to interrupt\x1b[1;3H")
    program.wait_until_held("working")
    program.print(CODEX_EMPTY)
    wait_until(lambda: program.info().held is None)
    set_status(program.inbox, "busy")
    notice = program.mail()
    assert program.info().notices == 0
    set_status(program.inbox, "available")
    program.host.send(wire.MailOffer(tools=True, veto="working"))
    assert program.info().held == "the agent is working"
    program.host.send(wire.MailOffer(tools=True))
    program.wait_to_hear(pasted(notice))


def test_a_key_that_must_come_apart_waits_for_the_paste_to_be_drawn(puppet):
    program = puppet("--profile", "gemini")
    program.print(CLEAR + " >   Type your message or @path/to/file\x1b[4G")
    paste = pasted(program.mail(), key=b"")
    program.wait_to_hear(paste)
    program.print(CLEAR + " > [petbridge] New message")
    program.wait_to_hear(paste + b"\r")


def test_with_no_profile_mail_is_held_and_ls_says_why(machine, puppet):
    program = puppet()
    program.print(CODEX_EMPTY)
    program.mail()
    assert program.info().notices == 0
    assert "--profile plain" in machine.run("pty", "ls").stdout


def test_plain_waits_for_enter_and_reports_are_not_typing(puppet, terminal):
    program = puppet("--profile", "plain")
    client = terminal("attach", "a")
    client.type(b"ls")
    program.wait_until_held("not entered")
    notice = program.mail()
    reports = b"\x1b[I\x1b[<0;3;4M\x1b[O"
    client.type(b"\r" + reports + b"\x1b[12;1R\x1b[?62c")
    program.wait_to_hear(b"ls\r" + reports + notice + b"\r")


def test_plain_never_types_at_a_password_prompt(puppet):
    def stty(*modes):
        terminal = os.open(program.tty, os.O_RDONLY | os.O_NOCTTY)
        subprocess.run(["stty", *modes], stdin=terminal, check=True)
        os.close(terminal)

    program = puppet("--profile", "plain")
    wait_until(lambda: program.info().held is None)  # so that no pause holds the mail instead
    stty("icanon", "icrnl", "-echo")
    notice = program.mail()
    assert program.info().notices == 0
    program.wait_until_held("password")
    program.send("hunter2\r")
    program.wait_to_hear(b"hunter2\n")
    stty("echo")
    program.print("Welcome")
    program.wait_to_hear(b"hunter2\n" + notice + b"\n")


def test_a_report_keeps_no_text_and_ends_with_the_job_that_made_it(machine):
    machine.run("pty", "run", "-d", "--name", "a", "--", "sh", "-i")
    job = r"""sh -c "printf '\033]7501;state=blocked:app=codex:msg=c2VjcmV0\007'; read x" """
    machine.run("pty", "send", "a", job + "\r")
    info = wait_until(lambda: (now := control.find_session(machine.state, "a")).report and now)
    assert (info.profile, info.report.state) == ("codex", "blocked")
    assert abs(info.report.at - time.time()) < 600
    assert "c2VjcmV0" not in repr(info)
    machine.run("pty", "send", "a", "\r")
    wait_until(lambda: control.find_session(machine.state, "a").profile is None)
