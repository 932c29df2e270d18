"""What is known of a terminal and of the program on it. Cheap to import."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

MAX_SIDE = 1000
Side = Annotated[int, Meta(ge=1, le=MAX_SIDE)]
ReportedState = Literal["idle", "working", "blocked", "done", "error"]
# `empty` and `draft` describe the input box; `dialog` covers menus and pickers too.
View = Literal["empty", "draft", "working", "dialog", "unknown"]


class Report(Struct, frozen=True):
    """A program's OSC 7501 status report, without its free text."""

    state: ReportedState
    kind: str = ""  # why the program is blocked: permission, question or auth
    app: str = ""
    id: str = ""  # empty for the program's main state
    at: float = 0
    count: int = 0  # rises with each new report in the session


class Display(Struct, frozen=True):
    """What a client found out about its terminal. The defaults stand in until one attaches."""

    cols: Side = 120
    rows: Side = 36
    cell_pixels: tuple[int, int] = (8, 16)
    colours: dict[str, str] = {}  # by OSC parameters, such as "11" or "4;1"
    kitty_keys: bool = True
