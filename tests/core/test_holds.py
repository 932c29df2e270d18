"""Whether a queued turn may go, on a clock that jumps both ways."""

import time
from datetime import datetime

import pytest
from msgspec.structs import replace

from petbridge.core.holds import Earlier, Facts, hold_of, reached, tried
from petbridge.core.times import local_time, parse_moment
from petbridge.core.turns import Origin, Stage, Turn

NOW = 1_800_000_000
YEAR = 365 * 86400
QUEUED = Turn(id="1", agent="a", origin=Origin.PROMPT, at=NOW)
TIMED = replace(QUEUED, not_before=NOW + 60)
FAILED = replace(QUEUED, id="0", stage=Stage.ERROR, ended=NOW + 1)
LIMIT = reached(None, "5-hour", NOW + 3600, NOW)
JUMPS = (0, 59, 60, -YEAR, YEAR, 0)


@pytest.mark.parametrize(
    ("turn", "facts", "reasons"),
    [
        (QUEUED, {}, "- - - - - -"),
        (TIMED, {}, "at at - at - at"),
        (QUEUED, {"failure": FAILED}, "failure " * 6),
        (replace(QUEUED, at=NOW + 2), {"failure": FAILED}, "- " * 6),
        (QUEUED, {"failure": replace(FAILED, is_released=True)}, "- " * 6),
        (TIMED, {"failure": FAILED}, "at at failure at failure at"),
        # The reset's passing lets one turn try the limit, and only its success lifts it.
        (QUEUED, {"limit": LIMIT, "failure": FAILED}, "limit " * 6),
        (replace(QUEUED, origin=Origin.NOTICE), {"limit": LIMIT}, "limit " * 6),
        (replace(QUEUED, origin=Origin.CONTINUE), {"limit": LIMIT, "failure": FAILED}, "- " * 6),
        (QUEUED, {"is_being_handed_off": True}, "handoff " * 6),
        (replace(QUEUED, origin=Origin.CONTINUE), {"is_being_handed_off": True}, "- " * 6),
        (TIMED, {"earlier": Earlier("b", "working")}, "after " * 6),
        (TIMED, {"earlier": Earlier("b", "succeeded")}, "at at - at - at"),
        (QUEUED, {"earlier": Earlier("b", "failed")}, "stranded " * 6),
        (QUEUED, {"earlier": Earlier("b", "stopped")}, "stranded " * 6),
    ],
)
def test_why_a_turn_is_held_at_each_time(turn, facts, reasons):
    holds = [hold_of(turn, Facts("a", **facts), NOW + jump) for jump in JUMPS]
    assert [hold.reason if hold else "-" for hold in holds] == reasons.split()


@pytest.mark.parametrize("resets", [0, NOW - 5, NOW + 5 * YEAR])
def test_a_reset_that_is_unknown_or_wrong_is_probed_ever_less_often(resets):
    limit, now, pauses = None, NOW, []
    for _ in range(7):
        limit = reached(limit, "", resets, now)
        pauses.append(limit.retry - now)
        limit = tried(limit, now := limit.retry)
    assert pauses == [60, 120, 240, 480, 960, 1800, 1800]
    assert limit.words(now) == "a usage limit"


def test_a_try_that_names_no_reset_keeps_the_known_one():
    assert reached(tried(LIMIT, NOW + 9), "", 0, NOW + 10).retry == NOW + 3600


def test_a_limit_that_is_met_again_is_the_same_limit_with_its_new_reset():
    again = reached(LIMIT, "weekly", NOW + 7200, NOW + 3601)
    assert (again.since, again.window, again.retry) == (NOW, "weekly", NOW + 7200)


def test_a_try_that_is_never_answered_is_repeated_later():
    assert tried(LIMIT, NOW + 3600).retry == NOW + 3600 + 120


def test_a_timed_turn_says_when_to_look_at_it_again():
    assert hold_of(TIMED, Facts("a"), NOW).until == NOW + 60


@pytest.fixture
def in_paris(monkeypatch):
    monkeypatch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("06:00", "2027-03-28T06:00+02:00"),
        (" 6AM ", "2027-03-28T06:00+02:00"),
        ("23:59", "2027-03-27T23:59+01:00"),
        ("00:30", "2027-03-28T00:30+01:00"),
        ("1am", "2027-03-28T01:00+01:00"),
        ("12am", "2027-03-28T00:00+01:00"),
        ("11:30pm", "2027-03-27T23:30+01:00"),
        ("90m", "2027-03-27T23:30+01:00"),
        ("2027-04-01T02:00", "2027-04-01T02:00+02:00"),
        ("2027-04-01T02:00Z", "2027-04-01T02:00Z"),
    ],
)
def test_a_time_is_the_next_such_moment_here_even_across_summer_time(in_paris, text, moment):
    evening = datetime.fromisoformat("2027-03-27T22:00+01:00").timestamp()
    assert parse_moment(text, evening) == datetime.fromisoformat(moment).timestamp()


@pytest.mark.parametrize(
    "text", ["24:00", "1:60", "0am", "13pm", "soon", "", "2020-01-01", "9999-01-01"]
)
def test_what_is_no_time_to_come_is_refused(text):
    with pytest.raises(ValueError, match=r"\w"):
        parse_moment(text, NOW)


def test_a_time_is_shown_with_its_day_unless_that_is_today(in_paris):
    evening = datetime.fromisoformat("2027-03-20T22:00+01:00").timestamp()
    shown = [local_time(evening + hours * 3600, evening) for hours in (1, 3)]
    assert shown == ["23:00", "01:00 on Sun 21 Mar"]
