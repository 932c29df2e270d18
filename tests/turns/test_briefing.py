"""What a hand-off tells the agent that takes over."""

from petbridge.agents.briefing import briefing_of
from petbridge.connectors.history import Turn
from petbridge.turns.rules import checked_prompt


def turn(prompt, reply=""):
    return Turn("id", 0, 0, prompt, (), reply, "unfinished")


def test_the_unfinished_prompt_is_whole_and_a_longer_one_keeps_its_end():
    asked = "word " * 3000 + "now do this"
    assert asked in briefing_of("Acme", [turn("first"), turn(asked)], "")
    cut = briefing_of("Acme", [turn("word " * 9000 + "now do this")], "")
    assert "\n(A part is cut here.)\n> " in cut
    assert "now do this" in cut


def test_a_briefing_of_the_widest_characters_still_fits_in_a_prompt():
    wide = "\N{GRINNING FACE}" * 30_000
    for last in (turn(wide, wide), turn(wide[:15_000])):
        briefing = briefing_of("Acme", [*[turn(wide, wide)] * 3, last], wide)
        assert checked_prompt(briefing) == briefing
