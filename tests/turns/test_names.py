import pytest

from tests.support.hooks import fire, payload
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def tell(machine, event, conversation, cwd="/src/shop", env=None):
    return fire(machine, "claude-code", payload(event, session_id=conversation, cwd=cwd), env)


def names(hub):
    return {agent["sessionId"]: agent["name"] for agent in hub.agents()}


def test_every_folder_gives_a_name_that_can_be_an_inbox(machine, hub):
    for conversation, folder in enumerate(["My_App", "猫", "inbox"]):
        tell(machine, "SessionStart", str(conversation), f"/src/{folder}")
    assert names(hub) == {"0": "my-app", "1": "claude-code", "2": "inbox-2"}
    wait_until(lambda: all(agent["mail"] for agent in hub.agents()))
    assert all(agent["mail"]["inbox"] == agent["name"] for agent in hub.agents())


def test_a_name_stays_with_its_conversation_while_mail_waits(machine, hub):
    tell(machine, "SessionStart", "a")
    filename = machine.run("msg", "send", "shop", "-m", "for a").stdout.strip()
    tell(machine, "SessionEnd", "a")
    assert tell(machine, "SessionStart", "b") is None
    assert filename in str(tell(machine, "SessionStart", "a"))
    assert names(hub) == {"a": "shop", "b": "shop-2"}

    machine.run("msg", "archive", "shop", filename)
    tell(machine, "SessionEnd", "a")
    tell(machine, "SessionEnd", "b")
    tell(machine, "SessionStart", "b")
    tell(machine, "SessionStart", "c")
    assert names(hub) == {"b": "shop-2", "c": "shop"}


def test_an_inbox_that_someone_else_keeps_is_not_taken(machine, hub):
    machine.run("status", "shop", "--set", "available")
    tell(machine, "SessionStart", "a")
    assert names(hub) == {"a": "shop-2"}


def test_a_name_that_the_user_gives_wins_and_the_renamed_agent_keeps_what_waits(machine, hub):
    tell(machine, "SessionStart", "a")
    tell(machine, "UserPromptSubmit", "a")
    filename = machine.run("msg", "send", "shop", "-m", "for a").stdout.strip()
    (machine.mail / "shop/inbox" / filename).with_suffix(".log").write_text("attached")
    prompt = hub.post("/agents/shop/prompts", {"text": "for a too"})["prompt"]["id"]

    assert tell(machine, "SessionStart", "b", env={"ST_AGENT": "shop"}) is None
    wait_until(lambda: names(hub) == {"a": "shop-2", "b": "shop"}, lambda: names(hub))
    assert machine.json("prompt", "shop", "--list") == []
    assert [each["id"] for each in machine.json("prompt", "shop-2", "--list")] == [prompt]
    assert filename in str(tell(machine, "Stop", "a"))
    assert [path.parts[-3] for path in machine.mail.glob("*/inbox/*")] == ["shop-2"] * 2


def test_a_session_cannot_take_the_name_of_an_agent_whose_mail_waits(machine, hub):
    tell(machine, "SessionStart", "a")
    filename = machine.run("msg", "send", "shop", "-m", "for a").stdout.strip()
    wait_until(lambda: [(agent["mail"] or {}).get("unread") for agent in hub.agents()] == [1])
    run = ("pty", "run", "-d", "--name", "Shop", "--", "cat")

    assert "mail or a prompt waits" in machine.run(*run, check=False).stderr

    machine.run("msg", "archive", "shop", filename)
    wait_until(lambda: hub.agents()[0]["mail"]["unread"] == 0)
    machine.run(*run)


def test_every_command_takes_an_agents_id_key_conversation_or_name_in_any_case(machine, hub):
    tell(machine, "SessionStart", "conversation-a")
    tell(machine, "SessionStart", "other", "/src/other")
    [agent] = [each for each in hub.agents() if each["name"] == "shop"]
    for name in (agent["id"], agent["key"], "conversation", "SHOP"):
        assert machine.json("explain", name)["agent"]["key"] == agent["key"]
        assert machine.json("jump", name)["name"] == "shop"
        assert machine.json("prompt", name, "--list") == []
        assert machine.run("ack", name).stdout == "Marked 0 as read.\n"

    tell(machine, "UserPromptSubmit", "conversation-a")
    tell(machine, "SessionEnd", "conversation-a")
    assert "petbridge resume" in machine.run("explain", "shop", check=False).stderr


def test_a_name_that_posted_agents_share_is_acked_for_both_and_explained_for_neither(machine, hub):
    for session in ("one", "two"):
        event = {"source": "ci", "status": "completed", "sessionId": session, "workspace": "/a/app"}
        hub.post("/events", event)
    assert "Use a key instead" in machine.run("explain", "app", check=False).stderr
    assert machine.run("ack", "app").stdout == "Marked 2 as read.\n"
