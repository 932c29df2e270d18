"""A prompt that had no receipt when its agent ended is judged by the transcript."""

import pytest

from petbridge.connectors.channel import Refused, Taken, Uncertain
from petbridge.connectors.history import Turn
from petbridge.turns.rules import outcome_by_turns

SENT, RESUMED = 10, 20


@pytest.mark.parametrize(
    ("turns", "outcome"),
    [
        ([], Refused),
        ([(9, "the one before")], Refused),
        ([(21, "one after the resume")], Refused),
        ([(11, "fix it")], Taken),
        ([(11, "reworded by the vendor")], Uncertain),
        ([(0, "with no time")], Uncertain),
        ([(9, "the one before\n\nfix it")], Uncertain),
    ],
)
def test_it_is_sent_again_only_if_no_turn_can_be_its_own(turns, outcome):
    found = [Turn("id", at, at, prompt, (), "", "done") for at, prompt in turns]
    assert isinstance(outcome_by_turns("fix it\n", found, SENT, RESUMED), outcome)
