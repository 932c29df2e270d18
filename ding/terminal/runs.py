"""Styled text, as it crosses a session's socket. Cheap to import."""

from msgspec import Struct

# A number of the 256-colour palette, or `#rrggbb`. None is the terminal's default.
Colour = int | str | None


class Run(Struct, frozen=True, omit_defaults=True):
    text: str
    fg: Colour = None
    bg: Colour = None
    effects: tuple[str, ...] = ()


Row = tuple[Run, ...]
