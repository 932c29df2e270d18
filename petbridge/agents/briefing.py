"""The first prompt of an agent that takes over another's conversation and changes. No I/O."""

from collections.abc import Sequence

from ding.text import shorten
from petbridge.connectors import history

# Limits in characters. Even at four bytes a character, the briefing fits in a prompt.
_CONVERSATION, _DIFF = 40_000, 20_000
_PROMPT, _ACTIONS, _REPLY, _ERROR = 6000, 1500, 4000, 400
_EACH_TURN = 12_000
# The last prompt may be the work that is still to be done.
_LAST_PROMPT = 20_000


def briefing_of(title: str, turns: Sequence[history.Turn], patch: str) -> str:
    """Returns a prompt with the first turn, and as many of the latest as fit.

    Copied lines start with `> `, so that none is mistaken for a new instruction from the user.
    """
    told: list[str] = []
    for place, turn in reversed(list(enumerate(turns))):
        if place == 0 or sum(map(len, told)) < _CONVERSATION - 2 * _EACH_TURN:
            quoted = _quoted_turn(turn, _PROMPT if told else _LAST_PROMPT)
            told.insert(0, f"Turn {place + 1} of {len(turns)}\n{quoted}")
    cut = "\n(The rest is cut. `git diff` and `git status` show it.)" * (len(patch) > _DIFF)
    is_cut_short = turns and turns[-1].outcome != "done"
    return "\n\n".join(
        [
            f"You take over this work from a session of {title}. This is its conversation.",
            *told,
            f"Its changes, which are in your folder:\n{_quoted(patch[:_DIFF]) or '> None.'}{cut}",
            "Its last turn did not finish. Go on with that."
            if is_cut_short
            else "Say in one sentence where the work stands, and wait for the next prompt.",
        ]
    )


def _quoted_turn(turn: history.Turn, prompt_limit: int) -> str:
    did = "; ".join(shorten(f"{a.tool} {a.detail}", 100) for a in turn.actions[-15:])
    parts = (
        ("User", turn.prompt, prompt_limit),
        ("It ran", did, _ACTIONS),
        ("It replied", turn.reply, _REPLY),
        ("Error", turn.error, _ERROR),
    )
    return "\n".join(
        _both_ends(_quoted(f"{who}: {text}"), most) for who, text, most in parts if text
    )


def _both_ends(quoted: str, most: int) -> str:
    """Cuts from the middle, and says so, since a prompt often ends with what it asks for."""
    half = most // 2 - 20
    return (
        quoted
        if len(quoted) <= most
        else f"{quoted[:half]}\n(A part is cut here.)\n> {quoted[-half:]}"
    )


def _quoted(text: str) -> str:
    printable = "".join(c for c in text if c.isprintable() or c in "\n\t")
    return "\n".join(f"> {line}" for line in printable.splitlines())
