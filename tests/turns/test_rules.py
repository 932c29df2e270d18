import random

import pytest

from ding.errors import UserError
from petbridge.connectors.channel import Refused
from petbridge.turns.rules import (
    MAX_PROMPT_BYTES,
    Option,
    checked_prompt,
    choose,
    typing_objection,
)

NO, LATER = Refused("no"), Refused("busy", later=True)


def test_a_channel_is_passed_over_only_after_a_definite_refusal():
    generator = random.Random(1)
    for _ in range(500):
        refusals = generator.choices([None, NO, LATER], k=generator.randrange(5))
        channel, held = choose([Option(str(n), each) for n, each in enumerate(refusals)])
        place = len(refusals) if channel is None else int(channel)
        assert refusals[:place] == [NO] * place
        assert held if channel is None else held == refusals[place] != NO


def test_an_agent_with_no_channel_is_told_how_to_get_one():
    assert choose([], "Install it.").held.fix == "Install it."


def test_of_several_refusals_one_with_a_fix_is_shown():
    mendable = Refused("after Esc", "Submit a prompt.")
    assert choose([Option("a", NO), Option("b", mendable), Option("c", NO)]).held == mendable


@pytest.mark.parametrize("text", ["!ls", "/clear", " \n!ls", "a\x1b[201~\r!ls", "a\rb", "go on \\"])
def test_text_that_typing_would_turn_into_something_else_is_not_typed(text):
    assert typing_objection(text)


def test_ordinary_text_may_be_typed():
    assert not typing_objection("fix a/b.py!\n\tthen 猫 \N{CAT}")


def test_a_prompt_saved_on_windows_is_the_same_prompt():
    assert checked_prompt("\ufeffone\r\ntwo") == "one\ntwo"


@pytest.mark.parametrize(
    ("text", "cause"),
    [(" \n", "empty"), ("\udc80", "UTF-8"), ("é" * (MAX_PROMPT_BYTES // 2 + 1), "256 KiB")],
    ids=["empty", "not text", "too long"],
)
def test_a_bad_prompt_is_refused_with_its_cause(text, cause):
    with pytest.raises(UserError, match=cause):
        checked_prompt(text)
