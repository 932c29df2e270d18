"""A new agent takes a stopped one's name. What was sent to the old one stays with it."""

import fcntl

import pytest

from ding.mail.inbox import Inbox
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def send(shop, to):
    return shop.run("msg", "send", to, "--from=ana", "-m", "hello").stdout.strip()


def inbox(shop, name):
    return Inbox(shop.machine.mail, name)


def notices(shop):
    return [prompt for prompt in shop.claude.prompts() if "[petbridge]" in prompt]


def work_and_stop(shop):
    shop.start("api", worktree=False)
    shop.turn("api", "true")
    shop.run("stop", "api")


def test_unread_mail_stays_with_the_renamed_agent_and_is_announced_once(shop):
    shop.start("api", worktree=False)
    told = send(shop, "api")
    wait_until(lambda: notices(shop))
    shop.run("wait", "api")
    shop.run("stop", "api")
    untold = send(shop, "api")
    (inbox(shop, "api").unread_folder / untold).with_suffix(".png").write_text("a picture")

    said = shop.run("start", "claude", "-d", "--name=api").stderr
    assert "now called api-old, and keeps its unread mail" in said
    later = send(shop, "api")
    wait_until(lambda: len(notices(shop)) == 2)
    shop.run("resume", "api-old", "-d")
    wait_until(lambda: len(notices(shop)) == 3)
    assert [notice.count(".md") for notice in notices(shop)] == [1, 1, 1]
    assert all(map(str.__contains__, notices(shop), [told, later, untold]))
    assert inbox(shop, "api").unread() == [later]
    assert inbox(shop, "api-old").unread() == [told, untold]
    assert inbox(shop, "api-old").attachments(untold)


def test_an_agent_that_never_had_a_turn_keeps_only_what_was_sent_while_it_ran(shop):
    before = send(shop, "api")
    shop.run("status", "api", "--set=busy")
    shop.start("api", worktree=False)
    during = send(shop, "api")
    shop.run("stop", "api")
    after = send(shop, "api")
    shop.start("api", worktree=False)
    assert inbox(shop, "api-old").unread() == [during]
    assert inbox(shop, "api").unread() == [before, after]


def test_a_start_that_fails_leaves_the_earlier_agent_its_name_and_its_mail(shop):
    work_and_stop(shop)
    sent = send(shop, "api")
    shop.refusal("start", "claude", "-d", "--name=api", "--program=./absent")
    assert [row["name"] for row in shop.json("ls", "--all")] == ["api"]
    assert inbox(shop, "api").unread() == [sent]


def test_mail_stays_with_the_name_when_no_other_agent_takes_it(shop):
    work_and_stop(shop)
    sent, conversation = send(shop, "api"), shop.claude.transcripts()[0].stem
    shop.run("start", "claude", "-d", "--name=api", "--", "--resume", conversation)
    shop.run("stop", "api")
    # As a `[[session]]` does, this names an inbox and not an agent.
    shop.run("pty", "run", "-d", "--name=api", "--", "claude")
    assert inbox(shop, "api").unread() == [sent]


def test_an_inbox_that_is_not_named_after_the_agent_stays_its_own(shop):
    shop.run("pty", "run", "-d", "--name=api", "--agent=team", "--", "claude")
    wait_until(shop.hub.agents)
    shop.turn("api", "true")
    shop.run("stop", "api")
    for_the_name = send(shop, "api")
    shop.start("api", worktree=False)
    shop.run("resume", "api-old", "-d")
    assert shop.claude.launches()[-1]["env"]["ST_AGENT"] == "team"
    assert inbox(shop, "api").unread() == [for_the_name]


def test_the_next_hub_finishes_a_renaming_that_a_kill_cut_short(shop, machine):
    work_and_stop(shop)
    sent = send(shop, "api")
    # Making the ledger again needs this lock, so the renaming stops just before it moves the mail.
    with (machine.state / "ledger.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        (machine.state / "ledger.db").unlink(missing_ok=True)
        machine.spawn("petbridge", "start", "claude", "-d", "--name=api")
        wait_until(lambda: [row["name"] for row in shop.json("ls", "--all")] == ["api-old"])
        shop.hub.kill()
    assert inbox(shop, "api").unread() == [sent]
    later = send(shop, "api")
    shop.restart_hub()
    assert (inbox(shop, "api-old").unread(), inbox(shop, "api").unread()) == ([sent], [later])
