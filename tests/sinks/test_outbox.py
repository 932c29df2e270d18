"""What goes into an outbox, and what a full one drops."""

import json
import math
import sqlite3

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from petbridge.core.notifications import notification_for
from petbridge.sinks.entries import Importance, OutboxItem
from petbridge.sinks.outbox import Outbox
from petbridge.store.database import MIGRATIONS, StorageError
from tests.sinks.wired import wired_sinks

WEBHOOK = '[[sink]]\nkind = "webhook"\nurl = "http://127.0.0.1:1"\n'
ROBOT = WEBHOOK.replace("webhook", "xiaozhi")


def waiting(sinks, key="message"):
    (sender,) = sinks.senders.values()
    return [json.loads(entry.body).get(key) for entry in sender.outbox.due(1e18, 1000)]


def test_an_entry_stands_or_falls_with_its_event(open_hub):
    context = open_hub(WEBHOOK)
    sinks = wired_sinks(context)

    def fail(update):
        raise sqlite3.OperationalError("database or disk is full")

    context.intake.post([{"message": "kept", "id": "1"}] * 2)
    context.intake.before_commit.append(fail)
    with pytest.raises(StorageError):
        context.intake.post([{"message": "lost"}])
    assert waiting(sinks) == ["kept"]
    assert sinks.report()["outboxDepth"] == 1


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ("", ["a", "b", "c"]),
        ('send = "notifications"', ["b", "c"]),
        ('send = "both"', ["a", "b", "b", "c", "c"]),
        ('sources = ["*-CODEX"]', ["a", "c"]),
        ('statuses = ["working", "Completed"]', ["a", "b"]),
        ("min_priority = 2", ["c"]),
    ],
)
def test_filters(open_hub, filters, expected):
    context = open_hub(WEBHOOK + filters)
    sinks = wired_sinks(context)
    rows = [("a", "mac-codex", "working"), ("b", "claude", "completed"), ("c", "x-codex", "error")]
    context.intake.post([{"message": m, "source": s, "status": status} for m, s, status in rows])
    context.intake.acknowledge(list(context.board.unread))
    assert waiting(sinks) == expected


@pytest.mark.parametrize(
    ("status", "notify", "expected"),
    [
        ("near-complete", None, [("running", False, "normal")]),
        ("thinking", True, [("running", True, "normal")]),
        ("working", False, [("running", False, "normal")]),
        ("succeeded", None, [("done", True, "normal")]),
        ("completed", False, []),
        ("needs-attention", None, [("waiting_user", True, "high")]),
        ("error", None, [("error", True, "urgent")]),
        ("dismissed", False, [("clear", False, "normal")]),
        ("event", True, []),
    ],
)
def test_what_a_robot_is_told(open_hub, status, notify, expected):
    context = open_hub(ROBOT)
    sinks = wired_sinks(context)
    context.intake.post([{"status": status, "notify": notify}])
    told = (waiting(sinks, key) for key in ("status", "needs_user", "priority"))
    assert list(zip(*told, strict=True)) == expected


def test_another_hubs_notification_is_never_sent(open_hub):
    context = open_hub(WEBHOOK + 'send = "both"\n' + ROBOT + '[[sink]]\nkind = "desktop"')
    sinks = wired_sinks(context)
    event = context.intake.read_event({"status": "error"})
    with context.intake.change() as change:
        change.notify(replace(notification_for(event, "n", "other"), remote=True))
    assert sinks.report()["outboxDepth"] == 0
    assert context.intake.acknowledge(["n"])
    assert sinks.report()["outboxDepth"] == 0


def test_a_full_outbox_drops_superseded_progress_first_and_says_so(open_hub):
    context = open_hub("[bridge]\nmax_outbox = 5\n" + WEBHOOK + 'send = "both"')
    sinks = wired_sinks(context)
    context.intake.post([{"task": "a", "status": "error", "message": "broke"}])
    context.intake.post([{"task": "b", "status": "working", "message": "b's only word"}])
    for step in range(20):
        context.intake.post([{"task": "c", "status": "working", "message": f"step {step}"}])
    assert waiting(sinks) == ["broke", "broke", "b's only word", "step 18", "step 19"]
    report = sinks.report()
    assert report["outboxDropped"] == 18
    assert "is full" in report["problems"][0]


@given(st.lists(st.tuples(st.sampled_from(Importance), st.sampled_from("abc"), st.booleans())))
def test_an_outbox_keeps_its_limit_its_count_and_what_is_worth_most(arrivals):
    db = sqlite3.connect(":memory:")
    db.executescript(MIGRATIONS[2].read_text())
    outbox = Outbox(db, "sink")
    outbox.create()
    for seq, (worth, subject, refused) in enumerate(arrivals):
        entry = OutboxItem(str(seq), subject, worth, None, b"", 0, seq)
        outbox.add(entry, 0, seq)
        if refused:
            outbox.set_aside([entry])
        before = outbox.due(0, 100)
        outbox.make_room(4)
        after = outbox.due(0, 100)
        assert len(after) == outbox.tally().depth == min(len(before), 4)
        for dropped in set(before) - set(after):
            assert dropped.worth <= min(kept.worth for kept in after)
    assert outbox.bring_back() == sum(refused for *_, refused in arrivals)
    assert outbox.tally().depth == len(outbox.due(math.inf, 1000))


def test_the_backlog_of_a_sink_that_left_the_config_is_kept_for_a_while(open_hub):
    context = open_hub(WEBHOOK)
    wired_sinks(context)
    context.intake.post([{"message": "waiting"}])
    assert '1 undelivered for "webhook"' in wired_sinks(open_hub()).report()["problems"][0]
    assert waiting(wired_sinks(open_hub(WEBHOOK))) == ["waiting"]

    wired_sinks(later := open_hub())
    now = later.intake.clock()
    later.intake.clock = lambda: now + 8 * 86400
    assert wired_sinks(later).report()["problems"] == []
    assert waiting(wired_sinks(open_hub(WEBHOOK))) == []


def test_refused_entries_beyond_the_limit_are_counted_and_shown(open_hub):
    context = open_hub(WEBHOOK)
    sinks = wired_sinks(context)
    outbox = sinks.senders["webhook"].outbox
    context.intake.post([{"message": str(number)} for number in range(1007)])
    outbox.set_aside(outbox.due(1e18, 1000))
    assert "dropped" not in " ".join(sinks.report()["problems"])
    outbox.set_aside(outbox.due(1e18, 1000))
    (sink,) = sinks.health()
    assert (sink.refused, sink.set_aside, sink.dropped) == (1007, 1000, 7)
    assert sinks.report()["outboxDropped"] == 7
    assert "has dropped 7" in sinks.report()["problems"][-1]
