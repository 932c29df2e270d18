"""What their real programs write seldom, and so the end-to-end tests do not meet."""

import json
import sys

import pytest

from ding.session import control, start
from ding.session.info import Launch, SessionSpec
from petbridge.connectors.registry import find
from petbridge.connectors.vendors.gemini.chats import Chats
from tests.connectors.homes import put
from tests.support.waiting import wait_until

CHATS = ".gemini/tmp/project/chats"


def write(file, *rows):
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("a") as opened:
        opened.writelines(json.dumps(row) + "\n" for row in rows)
    return str(file)


def typed(id, *parts, year=2099):
    content = [{"text": part} for part in parts]
    return {"id": id, "type": "user", "content": content, "timestamp": f"{year}-01-01T00:00:00Z"}


def told(history):
    return [(turn.prompt, turn.reply, turn.outcome) for turn in history.last(9)]


def test_gemini_counts_the_newest_copy_of_a_message_and_only_what_was_typed(tmp_path):
    reply = {"id": "r", "type": "gemini", "model": "m", "content": "Let me look."}
    file = write(
        tmp_path / "session-1-abcdefgh.jsonl",
        {"sessionId": "abcdefgh-1"},
        typed("c", "<session_context>Today</session_context>"),
        typed("p", "<hook_context>You have mail</hook_context>", "fix it"),
        reply,
        reply | {"toolCalls": [{"id": "t", "name": "ls", "status": "scheduled"}]},
    )
    # Another conversation whose id begins alike, and the empty file that resuming leaves.
    write(tmp_path / "session-2-abcdefgh.jsonl", {"sessionId": "abcdefgh-2"}, typed("x", "y" * 999))
    empty = write(tmp_path / "session-3-abcdefgh.jsonl", {"sessionId": "abcdefgh-1"})
    for named in (file, empty):
        history = find("gemini").history("abcdefgh-1", named)
        assert told(history) == [("fix it", "Let me look.", "unfinished")]
        assert (history.title(), history.action().running) == ("fix it", True)


def test_copilot_leaves_out_subagents_and_joins_a_prompt_that_steers(tmp_path):
    def event(kind, content, agent=None, **data):
        return {"type": kind, "agentId": agent, "data": {"content": content} | data}

    file = write(
        tmp_path / "events.jsonl",
        event("user.message", "fix it", messageId="1"),
        event("user.message", "gently", messageId="2", delivery="steering"),
        event("assistant.message", "Fixed."),
        event("assistant.message", "A subagent's words.", agent="sub"),
    )
    assert told(find("copilot").history("id", file)) == [("fix it\n\ngently", "Fixed.", "done")]


@pytest.mark.parametrize("text", ["& tidy up", " $ ls", "é" * 10_001])
def test_copilot_is_not_given_a_paste_that_it_would_change(text):
    assert find("copilot").paste_objection(text)
    assert not find("copilot").paste_objection(f"x{text}"[:100])


def run(machine, code, launch=None):
    command = (sys.executable, "-c", f"import sys; {code}; input()")
    launch = launch and launch(command)
    spec = SessionSpec("a", command, str(machine.project), "a", str(machine.mail), launch=launch)
    start.start(machine.state, spec, env=machine.env)


def shows(machine, text):
    wait_until(lambda: text in control.peek(machine.state, "a"))


def test_a_restart_does_not_repeat_an_id_that_can_be_used_once(machine):
    run(machine, "print(sys.argv[1:])", lambda own: Launch((*own, "id"), on_restart=(*own, "new")))
    shows(machine, "['id']")
    start.restart(machine.state, "a", ())
    shows(machine, "['new']")


def test_gemini_moves_only_to_a_free_conversation_whose_prompt_it_shows(machine):
    def gains(id, prompt, year):
        write(machine.home / CHATS / f"session-1-{id}.jsonl", {"sessionId": id})
        write(machine.home / CHATS / f"session-1-{id}.jsonl", typed(prompt, prompt, year=year))
        return chats.moved_to(chats.open("own"), taken={"listed"})

    projects = {"projects": {str(machine.project): "project"}}
    put(machine.home, {".gemini/projects.json": json.dumps(projects)})
    run(machine, r"print(' > same\n > next')")
    shows(machine, "> next")
    chats = Chats(machine.state, "a")
    assert gains("own", "same", 2090) is None
    assert gains("twin", "same", 2091) is None
    assert gains("stranger", "not on this screen", 2092) is None
    assert gains("listed", "next", 2093) is None
    assert gains("cleared", "next", 2094).conversation == "cleared"
