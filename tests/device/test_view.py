import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware.companion import protocol
from petbridge.core.agents import Agent, State, Usage
from petbridge.core.notifications import Notification
from petbridge.core.requests import Request
from petbridge.device.buddy import Buddy
from petbridge.device.native import Native
from petbridge.device.view import View, fit, view_of


def agent(key, state, **fields):
    return Agent(key=key, state=State(state), **{"name": key, "source": "codex"} | fields)


def approval(id, asker, tool="Bash"):
    return Request(id=id, time="", agent=asker.key, name=asker.name, source=asker.source, tool=tool)


def unread(key, task=""):
    words = dict.fromkeys(("id", "event_id", "time", "status", "title", "message"), "")
    return Notification(agent=key, source="ci", task=task, priority=1, **words)


def test_a_result_that_was_read_gives_way_to_an_unread_one_and_then_to_work():
    agents = [agent("a", "error"), agent("event:ci:build", "done"), agent("c", "idle")]
    assert view_of(agents, [], [unread("", "build")]).state == "done"
    assert view_of(agents, [], []).state == "idle"
    assert view_of([*agents, agent("d", "working")], [], []).state == "working"


@pytest.mark.parametrize("verb", ["read", "delete"])
@pytest.mark.parametrize(
    "name",
    [
        "mcp__company_github_server__{}_repository_collaborator_invitation",
        "company_github_{}_repository_collaborator_invitation",
        "mcp__github__repository_collaborator_invitation_{}",
        "mcp__github__{}RepositoryCollaboratorInvitation",
    ],
)
def test_a_long_tools_name_keeps_its_verb(name, verb):
    asker = agent("a", "waiting")
    view = view_of([asker], [approval("x", asker, name.format(verb))])
    assert verb[:4] in view.tool
    assert verb[:3] in json.loads(Buddy().update(1, 1, view).split(b"\n")[1])["prompt"]["tool"]


def test_it_shows_who_needs_the_person_most_and_counts_the_rest():
    agents = [agent("a", "working"), agent("b", "working"), agent("c", "unreachable")]
    agents += [agent("d", "error", session="api", usage=Usage(41.6, None, 130)), agent("e", "done")]
    view = view_of(agents, [], [unread("d")])
    assert view == View("error", "codex", "api", (0, 0, 1, 2, 0), (42, -1, 100))
    assert view_of([agent("c", "unreachable")], []) == View()


def test_requests_queue_behind_the_oldest():
    first = agent("a", "working", session="one", since="1")
    second = agent("b", "waiting", session="two", since="2")
    view = view_of([first, second], [approval("x", first), approval("y", second, "Edit")])
    assert view == View("waiting", "codex", "one", (1, 0, 0, 0, 0), ask="x", tool="Bash", queued=1)
    assert view_of([], [approval("y", second)]).ask == "y"


def test_no_path_message_or_id_crosses_the_wire():
    private = dict.fromkeys(("name", "session_id", "workspace", "message", "host"), "secret")
    asker = agent("hook:secret", "waiting", **private)
    for dialect in (Native(), Buddy()):
        assert b"secret" not in dialect.update(1, 1, view_of([asker], [approval("x", asker)]))


def test_a_long_name_keeps_its_end():
    assert fit("mcp__company_github_server__delete_repository", 32) == (
        "mcp__compa..r__delete_repository"
    )
    assert fit('a"\\\x1b\u202e\ud800', 32) == "a?????"


hard_text = st.text(st.sampled_from('語🦊é"\\\n\0W\ud800') | st.characters(), max_size=60)


@given(hard_text, st.sampled_from([1, 50, 600]), st.booleans())
def test_every_frame_fits_the_device_and_is_valid_utf8(text, count, asking):
    fields = {"source": text * 3, "session": text * 3, "usage": Usage(100, 100, 100)}
    agents = [agent(str(n), protocol.STATES[n % 5], **fields) for n in range(count)]
    longest_id = "x" * protocol.TEXT_BYTES["ask"]
    view = view_of(agents, [approval(longest_id, each, text * 3) for each in agents if asking])

    data = Native().update(protocol.MAX_NUMBER, protocol.MAX_NUMBER, view)
    (line,) = protocol.Lines().feed(data)
    assert len(data) <= 260
    assert protocol.decode(protocol.TO_DEVICE, line)["name"] == view.name

    data = Buddy().update(protocol.MAX_NUMBER, 1, view)
    snapshot = json.loads(data.split(b"\n")[1].decode())
    assert len(data) <= 256
    assert len(snapshot["msg"].encode()) <= 23
    for key, kept in {"id": 39, "tool": 19, "hint": 43}.items() if asking else ():
        assert len(snapshot["prompt"][key].encode()) <= kept
