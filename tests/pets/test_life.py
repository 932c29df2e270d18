import pytest
from hypothesis import given
from hypothesis import strategies as st

from petbridge.core.agents import Agent, State
from petbridge.core.notifications import Notification
from petbridge.core.times import iso
from petbridge.pets import life
from petbridge.pets.life import MOMENT_PERIOD, MOMENT_SECONDS, REMARK_SECONDS, Bubble
from petbridge.pets.manifest import ROWS

NOW = 1_800_000_000.0


def act(agents, unread, now):
    return life.act({agent.key: agent for agent in agents}, unread, now)


def agent(state, name="api", at=NOW, **fields):
    times = {"since": iso(at), "seen": iso(at)}
    return Agent(key=name, name=name, source="codex", state=State(state), **times, **fields)


def unread(status, message="Tests pass"):
    same = dict.fromkeys(("event_id", "time", "source", "task", "title"), "x")
    return Notification(
        id=status, status=status, priority=1, message=message, workspace="/code/api", **same
    )


@pytest.mark.parametrize(
    ("fields", "animation"),
    [
        ({}, "running"),
        ({"tool": "Bash"}, "running"),
        ({"tool": "read_file"}, "review"),
        ({"message": "Searching the docs"}, "review"),
        ({"message": "Already on it"}, "running"),
        ({"tool": "WebFetch"}, "running_right"),
    ],
)
def test_the_tool_or_message_chooses_the_kind_of_work(fields, animation):
    assert act([agent("working", **fields)], [], NOW).motion[0] == animation


def test_work_is_mentioned_and_then_done_in_silence():
    agents = [agent("working", message="Running tests")]
    first = act(agents, [], NOW)
    assert (first.bubble, first.until) == (Bubble("api", "Running tests"), NOW + REMARK_SECONDS)
    assert act(agents, [], first.until).bubble is None


def test_unread_items_come_by_urgency_and_then_the_agents():
    agents = [agent("working"), agent("waiting", "web")]
    items = [unread("error"), unread("needs-attention"), unread("completed")]
    shown = []
    while (now := act(agents, items, NOW)).notification:
        shown.append((now.notification, now.motion[0]))
        items = [item for item in items if item.id != now.notification]
    assert shown == [("needs-attention", "waiting"), ("error", "failed")]
    assert (now.state, now.bubble) == (State.WAITING, None)
    assert act(agents[:1], items, NOW).motion[0] == "jumping"


def test_the_pet_follows_a_posting_agent_that_has_moved_on(context):
    board, shown = context.board, []
    for status in ("needs-attention", "working", "completed", "idle"):
        context.intake.post([{"source": "script", "status": status}])
        shown.append(life.act(board.agents, board.unread.values(), NOW).state)
    assert shown == ["waiting", "working", "done", "done"]
    assert len(board.unread) == 2


def test_a_result_that_has_been_seen_lets_the_pet_rest():
    assert act([agent("done"), agent("error", "web")], [], NOW).state is State.IDLE


def test_an_idle_pet_has_one_short_moment_in_each_period():
    now, moments = NOW, []
    while now < NOW + 50 * MOMENT_PERIOD:
        resting = act([], [], now)
        if resting.motion != ("idle",):
            moments.append(resting.motion)
            assert resting.until - now == pytest.approx(MOMENT_SECONDS, abs=0.01)
        now = resting.until
    assert len(moments) == 50
    assert len(set(moments)) > 1


@given(
    st.lists(st.builds(agent, st.sampled_from(State), st.text(), message=st.text()), max_size=4),
    st.lists(st.builds(unread, st.sampled_from(["error", "odd"]), st.text()), max_size=2),
    st.floats(NOW - 1000, NOW + 1000),
)
def test_any_board_gives_known_animations_and_a_printable_bubble(agents, items, now):
    result = act(agents, items, now)
    assert set(result.motion) <= set(ROWS)
    assert result.until > now
    assert result.bubble is None or (result.bubble.title + result.bubble.text).isprintable()
