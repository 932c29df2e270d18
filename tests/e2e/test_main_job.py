"""Mail wakes a real agent, and the hub knows what it is doing.

Everything goes through the commands, so that this also runs against a wheel or the binary.
"""

import pytest

from tests.support.agents import MAIN, real_agent
from tests.support.waiting import wait_until

NAME = "agent-foo"
# In a mock model's rule, the file name that its pattern has matched.
FILE = "<file>"


class Desk:
    """One session's row in `ls`, and its mail."""

    def __init__(self, machine, agent, name=NAME):
        self.machine, self.agent, self.name = machine, agent, name

    def row(self):
        rows = self.machine.json("ls")
        return next((row for row in rows if row["session"] == self.name), None)

    def wait_for(self, state, **mail):
        def there():
            row = self.row()
            return row and row["state"] == state and mail.items() <= (row["mail"] or {}).items()

        wait_until(there, lambda: f"{state} and {mail} in {self.row()}\n{self.screen()}")

    def screen(self):
        return self.machine.run("pty", "peek", self.name).stdout

    def send(self):
        result = self.machine.run("msg", "send", self.name, "-m", "please review the diff")
        return result.stdout.strip(), result.stderr

    def send_and_see_it_held(self, reason):
        filename, note = self.send()
        assert "held" in note
        wait_until(
            lambda: reason in ((self.row() or {}).get("mail") or {}).get("held", ""), self.row
        )
        wait_until(lambda: self.nothing_else_holds(reason), self.screen)
        assert reason in self.row()["mail"]["held"]
        assert filename not in self.screen()
        assert self.mentions(filename) == []
        return filename

    def nothing_else_holds(self, reason):
        """The gate's own pauses are over, so that `reason` alone is what holds the mail."""
        [session] = (each for each in self.machine.json("pty", "ls") if each["name"] == self.name)
        return session["held"] is None or reason in session["held"]

    def mentions(self, filename):
        """Each time that the model was told. Claude Code words a Stop hook's reason twice."""
        told = ("\n".join([*each.context, each.text]) for each in self.agent.model.requests())
        return [text for text in told if filename in text]

    def notice(self, filename):
        return f"[petbridge] New message from tester: {filename}. Read it with st_msg_read."

    def see_it_arrive(self, filename):
        self.agent.model.wait_for(filename)
        self.wait_for("done", held="", unconfirmed=0)
        assert self.notice(filename) in self.mentions(filename)[0]


@pytest.mark.parametrize("vendor", [pytest.param(MAIN[0], marks=pytest.mark.quick), *MAIN[1:]])
def test_main_job(machine, vendor):
    agent = real_agent(machine, vendor)
    hub = machine.start_hub()
    agent.connect()
    agent.start(NAME)
    desk = Desk(machine, agent)
    desk.wait_for("idle")
    if vendor == "claude-code":  # A SessionStart that came late would list the message too.
        wait_until(lambda: desk.row()["sessionId"], desk.row)

    machine.run("status", NAME, "--set", "busy")
    filename = desk.send_and_see_it_held("busy")
    agent.model.on("New message", "HOLD")
    machine.run("status", NAME, "--set", "available")

    agent.model.wait_for(filename)
    desk.wait_for("working")
    agent.model.release()
    desk.see_it_arrive(filename)
    assert [text.count(filename) for text in desk.mentions(filename)] == [1]
    assert desk.notice(filename) in agent.model.prompts()[-1]
    assert [each["status"] for each in hub.unread()] == ["completed"]
    assert len(machine.json("ls")) == 1
    assert "please review" not in str(agent.model.requests())


@pytest.mark.parametrize("vendor", MAIN)
def test_mail_waits_out_a_turn_a_draft_and_a_dialog(machine, vendor):
    agent = real_agent(machine, vendor)
    machine.start_hub()
    agent.connect()
    session = agent.start(NAME, "--channel", "keys")
    desk = Desk(machine, agent)

    session.submit("HOLD")
    agent.model.wait_for("HOLD")
    desk.wait_for("working")
    during_turn = desk.send_and_see_it_held("working")
    agent.model.release()
    desk.see_it_arrive(during_turn)

    session.paste("half typed")
    session.wait_for("half typed")
    over_draft = desk.send_and_see_it_held("draft")
    assert "half typed" in desk.screen()
    session.send("key:ctrl+u")
    desk.see_it_arrive(over_draft)

    session.submit(agent.asking("touch approved"))
    session.wait_for(agent.dialog)
    desk.wait_for("waiting")
    at_dialog = desk.send_and_see_it_held("dialog")
    assert agent.dialog in desk.screen()
    session.send("key:escape")
    desk.see_it_arrive(at_dialog)

    assert not (machine.project / "approved").exists()
    assert not list(machine.home.glob(".codex/rules/*"))
    assert not any("half typed" in prompt for prompt in agent.model.prompts())
    assert [len(desk.mentions(each)) for each in (during_turn, over_draft, at_dialog)] == [1, 1, 1]


def calling(agent, tool, **arguments):
    return agent.calling(tool, arguments).replace(FILE, r"\1")


def test_two_agents_exchange_a_message_and_a_reply_with_nobody_at_the_keyboard(machine):
    codex, claude = (real_agent(machine, vendor) for vendor in MAIN)
    hub = machine.start_hub()
    for agent, name in ((claude, "claude"), (codex, "codex")):
        agent.connect()
        agent.start(name)
        agent.model.on(
            r"New message from \w+: (\S+\.md)", calling(agent, "st_msg_read", filename=FILE)
        )
    codex.model.on(
        "Ask Claude", calling(codex, "st_msg_send", to="claude", body="Is the diff sound?")
    )
    answer = calling(claude, "st_msg_send", to="codex", body="It is.", inReplyTo=FILE)
    claude.model.on(r"(?s)(\d{13}-\w{6}\.md).*Is the diff sound", answer)
    report = {"message": "Reviewed", "source": "review"}
    codex.model.on(r"It is\.", codex.calling("pet_emit_event", report | {"status": "completed"}))
    claude.model.on(r'"identity\W+codex', claude.calling("pet_emit_event", report))

    machine.run("msg", "send", "codex", "-m", "Ask Claude about the diff.")

    def reports():
        return sorted(e["status"] for e in hub.get("/events")["events"] if e["source"] == "review")

    wait_until(
        lambda: reports() == ["completed", "event"],
        lambda: f"{codex.model.requests()}\n{claude.model.requests()}",
    )
    [asked] = machine.json("msg", "ls", "claude")
    thread = [each["message"] for each in machine.json("msg", "thread", asked["filename"])]
    assert [(each["from"], each["body"]) for each in thread] == [
        ("codex", "Is the diff sound?\n"),
        ("claude", "It is.\n"),
    ]


@pytest.mark.parametrize("vendor", MAIN)
def test_with_no_session_and_no_hub_the_hooks_announce_mail(machine, vendor):
    agent = real_agent(machine, vendor)
    agent.connect()
    earlier = machine.run("msg", "send", "solo", "-m", "hi", "--subject", "Release").stdout.strip()
    machine.env["ST_AGENT"] = "solo"

    # It writes to itself, so that one message arrives in the middle of the turn.
    result = agent.run(agent.calling("st_msg_send", {"to": "solo", "body": "mid-turn"}))

    assert result.returncode == 0, result.stderr
    later = machine.run("msg", "ls", "--from", "solo").stdout.strip()
    desk = Desk(machine, agent, "solo")
    [listing], [notice] = desk.mentions(earlier), desk.mentions(later)
    assert f'{earlier} from tester, subject "Release"' in listing
    assert f"[petbridge] New message from solo: {later}. Read it with st_msg_read." in notice
