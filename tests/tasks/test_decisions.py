import json
from collections import Counter
from itertools import combinations
from pathlib import PurePath

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import to_builtins

from petbridge.connectors.workers.driver import pick
from petbridge.connectors.workers.types import Failed
from petbridge.tasks.errors import Refused
from petbridge.tasks.inputs import Caller, PageQuery
from petbridge.tasks.prompt import read_report
from petbridge.tasks.records import TaskEvent
from petbridge.tasks.rules import covers, why_not_allow, within
from petbridge.tasks.states import TRANSITIONS, Move, Slot, TaskStatus, obstacles, overlap
from petbridge.tasks.views import cut_page, join_text
from tests.support.fake_worker import REPORT

folders = st.lists(st.sampled_from(["a", "ab", "b"]), max_size=3).map(lambda p: "/" + "/".join(p))
places = st.lists(st.tuples(folders, st.sampled_from("xy")), max_size=10).map(
    lambda found: [Slot(str(number), *each) for number, each in enumerate(found)]
)


@given(st.lists(st.sampled_from(Move), max_size=40))
def test_whatever_is_tried_an_attempt_starts_once_and_cancelling_is_final(moves):
    status, starts, attempts = TaskStatus.QUEUED, 0, 1
    for move in moves:
        following = TRANSITIONS.get((status, move))
        if following is None:
            continue
        assert status is not TaskStatus.CANCELLED
        assert (move is Move.CONTINUE) == status.ended
        attempts += move is Move.CONTINUE
        starts += following is TaskStatus.RUNNING
        assert starts <= attempts
        status = following


@given(places, st.integers(1, 3))
def test_tasks_never_share_a_folder_or_pass_a_limit_and_all_get_their_turn(queue, limit):
    running, order = [], []
    everyone = list(queue)
    while queue or running:
        found = obstacles(queue, running, {"x": limit, "y": limit})
        starting = [place for place in queue if found[place.task] is None]
        running, order = running + starting, order + starting
        queue = [place for place in queue if place not in starting]
        assert running
        assert not any(overlap(a.folder, b.folder) for a, b in combinations(running, 2))
        assert max(Counter(place.worker for place in running).values()) <= limit
        running.pop()
    for earlier, later in combinations(everyone, 2):
        if overlap(earlier.folder, later.folder):
            assert order.index(earlier) < order.index(later)


def test_a_shared_start_of_a_name_is_no_overlap_and_a_held_folder_takes_no_worker():
    queue = [Slot("1", "/a/b", "x"), Slot("2", "/ab", "x")]
    found = obstacles(queue, [Slot("held", "/A", None)], {"x": 1})
    assert found == {"1": "task held, whose folder overlaps its own", "2": None}


def test_the_root_folder_is_nobodys_own():
    path = PurePath("/home/a/p")
    assert within(path, PurePath("/home/a"), [])
    assert not within(path, PurePath("/home/a/p2"), [])
    assert not within(path, PurePath("/"), [])
    assert within(path, PurePath("/"), [PurePath("/home")])


@pytest.mark.parametrize(
    ("permissions", "caller", "may"),
    [
        ("ask", Caller(), True),
        ("ask", Caller(agent=True, inbox="boss"), False),
        ("ask", Caller(task="t"), False),
        ("delegator", Caller(agent=True, inbox="boss"), True),
        ("delegator", Caller(agent=True, inbox="other"), False),
        ("delegator", Caller(agent=True, inbox="boss", task="t"), False),
    ],
)
def test_who_may_allow(permissions, caller, may):
    assert (why_not_allow(permissions, caller, Caller(agent=True, inbox="boss")) is None) == may


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        ("src", "src/a/b.py", True),
        ("src", "src2/b.py", False),
        ("*.py", "src/b.py", True),
        ("src/**/*.py", "src/b.py", True),
        ("app/[id]", "app/[id]/page.ts", True),
        (".", "anything", True),
        (".", "../sibling", False),
        ("*", "../sibling", False),
        ("../docs", "../docs/a.md", True),
    ],
)
def test_allowed_paths(pattern, path, expected):
    assert covers([pattern], path) == expected


@given(st.text(), st.text().filter(lambda text: "{" not in text), st.text(), st.booleans())
def test_the_last_report_is_found_in_any_prose(before, after, summary, indented):
    report = REPORT | {"summary": summary}
    output = json.dumps(REPORT) + before + json.dumps(report, indent=indented or None) + after
    found, _ = read_report(output)
    assert to_builtins(found) == report


def test_a_broken_report_gives_its_sound_fields_and_deep_nesting_nothing():
    assert read_report('{"summary": "half", "tests": 3}') == (None, {"summary": "half"})
    assert read_report('{"summary":' * 30_000) == (None, None)


@given(st.lists(st.tuples(st.booleans(), st.text(max_size=150)), max_size=30), st.integers(1, 9))
def test_pages_give_every_event_once_and_joining_keeps_the_text(kinds, limit):
    events = [
        TaskEvent(seq, 1, "", "model_output" if is_text else "other", text)
        for seq, (is_text, text) in enumerate(kinds, start=1)
    ]
    read = []
    while page := cut_page(events[len(read) :], PageQuery(limit=limit, max_bytes=1024)):
        assert len(page) <= limit
        read += page
    assert read == events
    assert "".join(e.summary for e in join_text(events)) == "".join(text for _, text in kinds)


def test_a_given_budget_is_never_passed():
    events = [TaskEvent(1, 1, "", "error", "x" * 40_000)]
    assert cut_page(events, PageQuery()) == events
    with pytest.raises(Refused, match="Raise max_bytes"):
        cut_page(events, PageQuery(max_bytes=1024))


def test_a_model_is_named_with_or_without_its_provider():
    ids = ["a/Small", "a/large", "b/large"]
    assert pick("small", ids) == "a/Small"
    with pytest.raises(Failed, match=r"more than one model 'large'\. It has: a/large, b/large"):
        pick("large", ids)
