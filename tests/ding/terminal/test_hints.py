"""Hints and drafts. Text is written with `^` at the cursor, and in braces if it is dim."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ding.terminal.hints import DRAW_SECONDS, Hints
from ding.terminal.view import Contents

KEY, ENTER, PAUSE = "a key", "Enter", "a pause"


def is_empty_after(*steps):
    hints, now, empty = Hints(), 0, None
    for step in steps:
        if step == PAUSE:
            now += DRAW_SECONDS
        elif step in (KEY, ENTER):
            hints.saw_keys(now, entered=step == ENTER)
        else:
            before, _, after = step.partition("^")
            box = Contents(before, before + after.strip("{}"), not before)
            empty = hints.is_empty(box, now, looks_empty=step == "^" or step.startswith("^{"))
    return empty


@pytest.mark.parametrize(
    ("steps", "empty"),
    [
        (["^hint"], True),
        (["^hint", KEY, "x^", KEY, "^hint"], True),
        (["^{hint}", KEY, "^hint"], True),
        ([KEY, "go^", ENTER, "^", "^next"], True),
        ([KEY, "x^", KEY, "^", PAUSE, "^", "^hint"], True),
        (["^", KEY, "^draft", PAUSE, "^draft"], False),
        (["^", KEY, "^", "^drawn-late"], False),
        (["put-there-by-an-editor^", "^moved"], False),
        (["^{suggestion}", KEY, "suggestion^", KEY, "^suggestion"], False),
        ([KEY, "^stashed", KEY, "^", "go^", ENTER, "^", "^stashed"], False),
        ([KEY, "^draft", ENTER, PAUSE, "^draft"], False),
    ],
)
def test_only_what_no_key_can_have_put_there_is_a_hint(steps, empty):
    assert is_empty_after(*steps) is empty


@given(st.lists(st.sampled_from([KEY, ENTER, PAUSE, "^", "^hint", "^{hint}", "x^", "^x"])))
def test_new_text_after_a_key_is_a_draft_whatever_came_before(past):
    assert not is_empty_after(*past, KEY, "^mine", PAUSE, "^mine")
