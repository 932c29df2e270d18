import math

from hypothesis import given
from hypothesis import strategies as st

from petbridge.cli.cells import Styled, chop, clip, clip_line, text_width, wrap
from petbridge.cli.table import lay_out

TEXT = st.text("ab 猫é\u0301😀", max_size=60)
WIDTH = st.integers(2, 40)


def plain(blocks):
    return ["".join(piece.text for piece in line) for block in blocks for line in block]


def table(width, *rows, **options):
    cells = [list(map(Styled, row)) for row in rows]
    return plain(lay_out(("name", "agent", "state", "note"), cells, width, **options))


@given(TEXT, WIDTH)
def test_cutting_and_wrapping_fit_the_width_and_lose_no_letter(text, width):
    pieces, lines = chop(text, width), wrap(text, width)
    halves = clip_line([Styled(text[:9]), Styled(text[9:], "dim")], width)
    assert "".join(pieces) == text
    assert "".join(lines).replace(" ", "") == text.replace(" ", "")
    for each in (*pieces, *lines, clip(text, width), "".join(half.text for half in halves)):
        assert text_width(each) <= width


def test_wide_characters_and_escapes_keep_the_columns_straight():
    assert table(math.inf, ("小猫猫", "codex", "done", "a\x1b[2J"), ("api", "x", "idle", "")) == [
        "NAME    AGENT  STATE  NOTE",
        "小猫猫  codex  done   a\\x1b[2J",
        "api     x      idle",
    ]


def test_a_narrow_terminal_loses_spare_columns_and_never_the_state():
    row = ("a-very-long-name-indeed", "claude-code", "unreachable", "one two three four five six")
    assert table(26, row, spare=["agent"]) == [
        "NAME           STATE",
        "a-very-long-…  unreachable",
        "  one two three four five",
        "  six",
    ]
    assert table(26, row, spare=["agent"], one_line=True)[2:] == ["  one two three four five…"]
    assert table(26, row)[1] == "a-very-long-name-indeed  claude-code  unreachable"
