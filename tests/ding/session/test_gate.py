import math
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ding.session.gate import Facts, hold, submit_at
from ding.terminal.facts import Report
from ding.terminal.profiles import PLAIN
from petbridge.connectors.registry import find

CODEX, GEMINI, OPENCODE = (find(name).profile() for name in ("codex", "gemini", "opencode"))
AT_REST = Facts(CODEX, Report("idle"), view="empty", pastes=True)
TEN_MINUTES = 600


@pytest.mark.parametrize(
    "change",
    [
        {"profile": None},
        {"view": "draft"},
        {"view": "dialog"},
        {"view": "unknown"},
        {"view": "working"},
        {"report": Report("working")},
        {"report": None, "veto": "waiting"},
        {"blocked": True},
        {"banner": True},
        {"pastes": False},
        {"unshown": True},
        {"profile": PLAIN, "unsent": True},
        {"profile": PLAIN, "secret": True},
    ],
    ids=str,
)
def test_time_lifts_none_of_these(change):
    assert hold(AT_REST, TEN_MINUTES) is None
    assert hold(replace(AT_REST, **change), TEN_MINUTES).until == math.inf


def test_a_report_outranks_the_hooks():
    assert hold(replace(AT_REST, veto="working"), 0) is None


def test_a_box_that_is_drawn_before_the_first_report_is_trusted_only_much_later():
    loading = replace(AT_REST, report=None, view_at=0)
    assert hold(loading, 5) == ("the program is still loading", 20)
    assert hold(loading, 20) is None
    assert hold(replace(loading, has_worked=True), 5) is None


def test_a_prompt_whose_turn_is_slow_to_show_holds_mail():
    entered = Facts(OPENCODE, view="empty", pastes=True, typed_at=0, entered_at=0)
    assert hold(entered, 5) == ("a prompt has just been entered", 20)


times = st.floats(0, 10)


@given(st.sampled_from([CODEX, PLAIN]), times, times, times, times)
def test_waiting_out_each_hold_opens_the_gate_two_seconds_or_more_after_a_key(
    profile, typed, output, notice, view
):
    facts = replace(
        AT_REST, profile=profile, typed_at=typed, output_at=output, notice_at=notice, view_at=view
    )
    now = 0
    while held := hold(facts, now):
        assert now < held.until <= 13
        now = held.until
    assert now >= typed + 2


def test_a_late_key_is_never_sent_into_a_dialog_or_after_someone_typed():
    pasted = Facts(GEMINI, view="draft", view_at=5, notice_at=4)
    assert 5 < submit_at(pasted) < 6
    assert submit_at(replace(pasted, view="empty")) == math.inf
    assert submit_at(replace(pasted, view="dialog")) is None
    assert submit_at(replace(pasted, typed_at=4.5)) is None
