import pytest
import trio
import trio.testing
from hypothesis import given, settings
from hypothesis import strategies as st

from petbridge.core.agents import Agent, State
from petbridge.core.times import iso
from petbridge.core.untrusted import BadInput
from petbridge.flow import change as change_module
from petbridge.flow import upkeep
from petbridge.flow.board import Board
from petbridge.flow.context import open_context
from petbridge.settings.config import Settings
from petbridge.store.database import StorageError

DONE = {"source": "codex", "task": "t", "status": "completed", "message": "m"}


def unread(context):
    return [notification.status for notification in context.board.unread.values()]


def observe(context, state, moment=""):
    agent = Agent(key="hook:a", name="a", source="codex", state=State(state), moment=moment)
    with context.intake.change() as change:
        change.observe(agent, "test")


def test_the_same_notification_is_made_once_within_the_throttle(context):
    for now in (100, 114.9, 115):
        context.intake.clock = lambda now=now: now
        context.intake.post([DONE, DONE])
    assert [n.time for n in context.board.unread.values()] == [iso(100), iso(115)]
    assert len(context.board.history.last_events(10)) == 6


def test_a_clock_that_jumps_back_throttles_nothing(context):
    for now in (5000, 100):
        context.intake.clock = lambda now=now: now
        context.intake.post([DONE])
    assert len(unread(context)) == 2


def test_notify_forces_and_forbids(context):
    context.intake.post([DONE | {"notify": False}, {"status": "odd", "notify": True}])
    assert [(n.title, n.priority) for n in context.board.unread.values()] == [("Agent update", 1)]


def test_a_retried_id_is_stored_once(context):
    first, twin = context.intake.post([DONE | {"id": "x"}] * 2)
    (later,) = context.intake.post([{"id": "x", "status": "error"}])
    assert first == twin == later
    assert context.board.history.event_count() == 1
    assert unread(context) == ["completed"]


def test_one_bad_event_refuses_its_whole_array(context):
    with pytest.raises(BadInput, match="message"):
        context.intake.post([DONE, {"message": 5}])
    assert context.board.history.event_count() == 0


def test_a_posted_notification_stays_when_its_agent_moves_on(context):
    context.intake.post([DONE, DONE | {"status": "running"}])
    assert unread(context) == ["completed"]
    assert [agent.state for agent in context.board.agents.values()] == ["working"]


def test_a_posted_event_neither_moves_nor_doubles_a_hooked_agent(context):
    hooked = Agent(key="hook:a", name="a", source="codex", session_id="s", state=State.WORKING)
    with context.intake.change() as change:
        change.observe(hooked, "test")
    context.intake.post([DONE | {"sessionId": "s"}, {"type": "SessionEnd", "sessionId": "s"}])
    assert [(a.key, a.state) for a in context.board.agents.values()] == [("hook:a", "working")]


def test_overflow_marks_the_oldest_read_and_is_reported(open_hub):
    context = open_hub("[notifications]\nmax_unread = 3")
    context.intake.post([DONE | {"message": str(n)} for n in range(5)])
    assert [n.message for n in context.board.unread.values()] == ["2", "3", "4"]
    report = context.health.report()
    assert report["unreadOverflow"] == 2
    assert "max_unread" in report["problems"][0]
    assert open_hub().health.report()["unreadOverflow"] == 2


def test_the_longest_silent_posted_agent_makes_room(context, monkeypatch):
    monkeypatch.setattr(change_module, "MAX_POSTED_AGENTS", 2)
    observe(context, "working")
    for number, task in enumerate("abac"):
        context.intake.post([{"task": task, "status": "running", "message": str(number)}])
    assert [agent.key[-1] for agent in context.board.agents.values()] == ["a", "a", "c"]


def test_a_failed_commit_changes_nothing_and_is_not_throttled(context):
    context.db.execute("PRAGMA query_only = ON")
    with pytest.raises(StorageError):
        context.intake.post([DONE])
    assert (context.board.seq, unread(context), context.board.agents) == (0, [], {})
    assert context.health.report()["storageError"]
    context.db.execute("PRAGMA query_only = OFF")
    context.intake.post([DONE])
    assert unread(context) == ["completed"]
    assert context.health.report()["problems"] == []


@pytest.mark.parametrize(
    ("moves", "expected"),
    [
        ("working done", ["completed"]),
        ("working done done", ["completed"]),
        ("done:1 done:2", ["completed"]),
        ("done working", []),
        ("done idle", ["completed"]),
        ("done exit", ["completed"]),
        ("working error exit", ["error"]),
        ("waiting", ["needs-attention"]),
        ("waiting working", []),
        ("waiting idle", []),
        ("waiting exit", []),
        ("waiting done", ["completed"]),
    ],
)
async def test_what_stays_unread(context, nursery, autojump_clock, moves, expected):
    nursery.start_soon(upkeep.raise_deferred, context)
    for move in moves.split():
        if move == "exit":
            with context.intake.change() as change:
                change.remove("hook:a", "exit")
        else:
            observe(context, *move.split(":"))
        await trio.sleep(2)
    assert unread(context) == expected


async def test_a_wait_that_ends_within_its_grace_notifies_nobody(context, nursery, autojump_clock):
    nursery.start_soon(upkeep.raise_deferred, context)
    observe(context, "waiting")
    await trio.sleep(0.9)
    observe(context, "working")
    await trio.sleep(5)
    assert context.board.history.last_notifications(5) == []


async def test_a_wait_s_notification_survives_a_restart_in_its_grace(
    open_hub, nursery, autojump_clock
):
    observe(open_hub(), "waiting")
    restarted = open_hub()
    nursery.start_soon(upkeep.raise_deferred, restarted)
    await trio.sleep(2)
    assert unread(restarted) == ["needs-attention"]
    assert open_hub().intake.deferred == {}


async def test_agents_leave_after_their_silence(context, nursery, autojump_clock):
    context.intake.clock = trio.current_time
    nursery.start_soon(upkeep.expire_agents, context)
    context.intake.post([DONE])
    await trio.sleep(10)
    brief = Agent(key="event:b", name="b", source="b", state=State.IDLE, expires=iso(12))
    with context.intake.change() as change:
        change.put(brief)
    await trio.sleep(2.1)
    assert len(context.board.agents) == 1
    await trio.sleep(86400 - 20)
    assert len(context.board.agents) == 1
    await trio.sleep(10)
    assert context.board.agents == {}
    assert unread(context) == ["completed"]


async def test_history_is_bounded_and_unread_outlives_it(open_hub, nursery, autojump_clock):
    context = open_hub('[bridge]\nmax_history = 100\nhistory = "1d"')
    context.intake.clock = trio.current_time
    history = context.board.history
    nursery.start_soon(upkeep.prune_history, context)
    context.intake.post([DONE, DONE | {"message": "read"}])
    context.intake.acknowledge(list(context.board.unread)[1:])
    for _ in range(20):
        context.intake.post([{}] * 100)
        await trio.testing.wait_all_tasks_blocked()
        assert history.event_count() < 100 + upkeep.PRUNE_STEP
    await trio.sleep(2 * 86400)
    assert history.event_count() == 1
    assert [n.message for n in history.last_notifications(5)] == ["m"]
    assert Board(history).seq == context.board.seq


async def test_a_read_notification_lasts_as_long_as_its_event(open_hub, nursery, monkeypatch):
    monkeypatch.setattr(upkeep, "MIN_CLEARED_AGE", 10)
    context = open_hub("[bridge]\nmax_history = 100")
    context.intake.post([DONE])
    context.intake.acknowledge(list(context.board.unread))
    context.intake.post([{}] * 50)
    nursery.start_soon(upkeep.prune_history, context)
    await trio.testing.wait_all_tasks_blocked()
    assert [n.message for n in context.board.history.last_notifications(5)] == ["m"]


STEPS = st.one_of(
    st.tuples(st.just("post"), st.sampled_from(["running", "completed", "error", "odd"])),
    st.tuples(st.just("observe"), st.sampled_from(["working", "waiting", "done", "idle"])),
    st.tuples(st.sampled_from(["ack", "remove"]), st.just("")),
)


@settings(max_examples=40)
@given(st.lists(STEPS, max_size=20))
def test_a_restart_finds_the_board_as_it_was(tmp_path_factory, steps):
    context = open_context(Settings(), tmp_path_factory.mktemp("state"))
    for number, (step, value) in enumerate(steps):
        if step == "post":
            context.intake.post([{"status": value, "task": str(number % 3)}])
        elif step == "observe":
            observe(context, value, str(number // 2))
        elif step == "ack":
            context.intake.acknowledge(list(context.board.unread)[:1])
        else:
            with context.intake.change() as change:
                change.remove("hook:a", "exit")
    before, after = context.board, Board(context.board.history)
    assert (after.seq, after.current) == (before.seq, before.current)
    assert (after.agents, after.unread) == (before.agents, before.unread)
    assert [seq for seq, _ in after.history.feed_after(0, 999)] == list(range(1, after.seq + 1))
    context.db.close()
