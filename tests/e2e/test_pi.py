"""What the real Pi does beyond its capabilities: drafts, a new conversation, and keys alone."""

from tests.support.agents import real_agent
from tests.support.waiting import wait_until


def test_its_extension_passes_a_draft_and_follows_a_new_conversation(machine):
    agent, hub = real_agent(machine, "pi"), machine.start_hub()
    agent.connect()
    session = agent.start("pi")

    def conversation():
        return next((each["sessionId"] for each in hub.agents()), None)

    first = wait_until(conversation, hub.agents)
    session.paste("half a thought")
    session.wait_for("half a thought")
    assert machine.run("prompt", "pi", "/as text\nSAY: one", "--wait").stdout == "one\n"
    assert "half a thought" in session.screen()

    session.send("key:ctrl+u")
    session.submit("/new")
    wait_until(lambda: conversation() not in (None, "", first), hub.agents)
    assert machine.run("prompt", "pi", "/again\nSAY: two", "--wait").stdout == "two\n"
    assert agent.model.prompts() == ["/as text\nSAY: one", "/again\nSAY: two"]


def test_keys_alone_wait_for_a_draft_with_an_empty_last_line(machine):
    agent = real_agent(machine, "pi")
    hub = machine.start_hub()
    session = agent.start("pi")
    session.paste("draft\n")
    session.wait_for("draft")
    message = machine.run("msg", "send", "pi", "--from", "ana", "-m", "hello").stdout.strip()

    def mail():
        return next((each["mail"] for each in hub.agents()), None) or {}

    wait_until(lambda: mail().get("unread") and "a draft" in mail()["held"], mail)
    session.send("key:return")
    agent.model.wait_for(message)
    assert agent.model.prompts()[0].strip() == "draft"
