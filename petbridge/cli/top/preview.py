"""The panel for a selected agent that has no request: its last turn or its screen. No I/O."""

import re
from typing import NamedTuple

from ding.text import shorten, visible
from petbridge.cli.cells import Line, Styled, clip, wrap
from petbridge.cli.listing import Json
from petbridge.cli.top.scroll import Scroll

# Prose is hard to read in longer lines.
PROSE_WIDTH = 120
# Characters of a reply that are laid out. `petbridge read` has the rest.
MAX_REPLY = 100_000
_LAST_ACTIONS = 3
_EFFECTS = {"bold": 1, "dim": 2, "italic": 3, "underline": 4, "inverse": 7, "hidden": 8}
_RGB = re.compile(r"#[0-9a-f]{6}")


class Content(NamedTuple):
    """What to preview for one agent. If there is neither a turn nor a screen, `note` says why."""

    key: str = ""
    turn: Json | None = None
    screen: list[list[Json]] | None = None
    note: str = ""


class Preview:
    def __init__(self) -> None:
        self.prefers_screen = False
        self.scroll = Scroll()
        self._content = Content()
        self._laid_out: tuple[int, list[Line]] | None = None

    def hear(self, content: Content) -> None:
        if content != self._content:
            if _subject(content) != _subject(self._content):
                self.scroll = Scroll()
            self._content, self._laid_out = content, None

    def draw(self, agent: Json, width: int, room: int) -> tuple[str, list[Line]]:
        """Returns the panel's label, such as "screen" or "last turn", and its lines."""
        content = self._content
        if content.key != agent["key"]:
            return "", []
        if self._laid_out is None or self._laid_out[0] != width:
            self._laid_out = width, _lines(content, min(width, PROSE_WIDTH))
        lines = self._laid_out[1]
        if content.screen is not None:
            return "screen", lines[max(0, len(lines) - room) :]
        shown = self.scroll.window(lines, room)
        return f"last turn {self.scroll.place()}".strip() if content.turn else "", shown


def prose(text: str, width: int, style: str = "") -> list[Line]:
    lines = visible(text.replace("\r\n", "\n").expandtabs(4), keep="\n").split("\n")
    return [[Styled(piece, style)] for line in lines for piece in wrap(line, width)]


def _subject(content: Content) -> tuple[str, str]:
    return content.key, content.turn["id"] if content.turn else ""


def _lines(content: Content, width: int) -> list[Line]:
    if content.screen is not None:
        return _screen(content.screen)
    if (turn := content.turn) is None:
        return prose(content.note, width, "dim")
    lines = prose(f"> {shorten(turn['prompt'], 2 * width - 20)}", width, "cyan")
    if (earlier := len(turn["actions"]) - _LAST_ACTIONS) > 0:
        lines.append([Styled(f"  {earlier} earlier", "dim")])
    for action in turn["actions"][-_LAST_ACTIONS:]:
        words = clip(visible(f"  {action['tool']} {action['detail']}"), width)
        lines.append([Styled(words, "" if action["running"] else "dim")])
    if turn["reply"]:
        lines += prose(turn["reply"][:MAX_REPLY], width)
    if len(turn["reply"]) > MAX_REPLY:
        lines += prose("It goes on: `petbridge read` prints all of it.", width, "yellow")
    if turn["outcome"] in ("error", "interrupted"):
        lines += prose(turn["error"][:MAX_REPLY] or f"({turn['outcome']})", width, "red")
    return lines


def _screen(rows: list[list[Json]]) -> list[Line]:
    """Each run of blank rows becomes one, since agents leave much of a screen empty."""
    lines: list[Line] = []
    for row in rows:
        if any(run["text"].strip() for run in row):
            line = [Styled(visible(run["text"].replace("\xa0", " ")), _style(run)) for run in row]
            lines.append(line)
        elif lines and lines[-1]:
            lines.append([])
    return lines if lines and lines[-1] else lines[:-1]


def _style(run: Json) -> str:
    codes = [str(_EFFECTS[effect]) for effect in run.get("effects", ()) if effect in _EFFECTS]
    for layer, colour in ((38, run.get("fg")), (48, run.get("bg"))):
        if isinstance(colour, int):
            codes.append(f"{layer};5;{colour}")
        elif isinstance(colour, str) and _RGB.fullmatch(colour):
            codes.append(f"{layer};2;{';'.join(map(str, bytes.fromhex(colour[1:])))}")
    return " ".join(codes)
