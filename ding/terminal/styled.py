"""A screen as runs of styled text, for a viewer that is not a terminal."""

import re

from msgspec.structs import replace

from ding.terminal.runs import Row, Run
from ding.terminal.screen import Screen

_SEQUENCE = re.compile(r"\x1b\[([\d;:]*)([A-Za-z])")
_EFFECTS = {
    "1": "bold",
    "2": "dim",
    "3": "italic",
    "4": "underline",
    "7": "inverse",
    "8": "hidden",
    "9": "struck",
}
_LAYERS = {"38": "fg", "48": "bg"}


def styled_rows(screen: Screen) -> tuple[Row, ...]:
    return tuple(_runs(screen.paint_row(y).decode(errors="replace")) for y in range(screen.rows))


def _runs(painted: str) -> Row:
    """Parses a row from `Screen.paint_row`, relying on its one attribute per SGR sequence."""
    runs: list[Run] = []
    pen = Run("")
    pieces = _SEQUENCE.split(painted)[1:]
    for parameters, final, text in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        if final == "m":
            pen = _with_attribute(pen, parameters)
        elif final == "H" and ";" in parameters:
            # Only a row with colour and no text is painted with moves.
            skipped = int(parameters.partition(";")[2]) - 1 - sum(len(run.text) for run in runs)
            runs.append(Run(" " * skipped))
        runs.append(replace(pen, text=text))
    return tuple(run for run in runs if run.text)


def _with_attribute(pen: Run, parameters: str) -> Run:
    code, *rest = re.split("[;:]", parameters)
    if code in ("", "0"):
        return _with_attribute(Run(""), ";".join(rest)) if rest else Run("")
    if code in _LAYERS:
        numbers = [int(number) for number in rest[1:]]
        colour = numbers[0] if len(numbers) == 1 else f"#{bytes(numbers).hex()}"
        return replace(pen, **{_LAYERS[code]: colour})
    return replace(pen, effects=(*pen.effects, _EFFECTS[code])) if code in _EFFECTS else pen
