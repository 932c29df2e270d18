"""After a rewind, `read` gives the conversation that the agent has on its screen."""

import pytest

from tests.e2e.test_terminal import wait_for_view
from tests.support.agents import RUNNING, Session, real_agent
from tests.support.waiting import wait_until


def rewind_claude(session):
    session.submit("/rewind")
    session.wait_for("(current)")
    session.send("key:up", "key:return")
    session.wait_for("Restore conversation")
    session.send("key:return")
    session.wait_until_gone("Restore conversation")


def rewind_codex(session):
    session.send("key:escape")
    session.wait_for("again to edit")
    session.send("key:escape")
    session.wait_until_gone("again to edit")
    session.send("key:return")
    session.wait_for("Conversation reverted")


@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    ("vendor", "rewind"), [("claude-code", rewind_claude), ("codex", rewind_codex)]
)
def test_undone_turns_are_left_out_and_kept_ones_stay(machine, vendor, rewind):
    agent, session = real_agent(machine, vendor), Session(machine, "api")
    machine.env["PET_BRIDGE_PORT"] = "0"
    machine.run("start", agent.program, "-d", "--name=api")

    def say(*words):
        for word in words:
            assert machine.run("prompt", "api", f"SAY: {word}", "--wait").stdout == f"{word}\n"

    def replies():
        return [turn["reply"] for turn in machine.json("read", "api", "--turns=9")["turns"]]

    say("one")
    undone = "\n● undone" if vendor == "claude-code" else "• undone"
    for kept in ("two", "three"):
        say(kept, "undone")
        session.wait_for(undone)
        session.wait_until_gone(RUNNING)
        wait_for_view(machine, "empty", "api")
        rewind(session)
        session.wait_until_gone(undone)
        # The undone prompt is put back in the box.
        wait_for_view(machine, "draft", "api")
        session.send("key:ctrl+u")
        wait_for_view(machine, "empty", "api")
        if vendor == "codex":  # Claude Code's file shows a rewind only with the next prompt.
            wait_until(lambda: replies()[-1] == kept, replies)  # noqa: B023
    say("four")
    wait_until(lambda: replies() == ["one", "two", "three", "four"], replies)

    def output_tokens():
        return sum(row["output"] for row in machine.json("usage"))

    # A turn that was undone was still paid for.
    each = {"claude-code": 20, "codex": 10}[vendor]
    wait_until(lambda: output_tokens() == each * len(agent.model.requests()), output_tokens)
