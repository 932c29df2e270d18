"""What can take the keys from the list for a while. `model.py` works them. No I/O."""

from collections.abc import Callable
from dataclasses import dataclass, field

from petbridge.cli.listing import Json
from petbridge.cli.top.actions import Action
from petbridge.cli.top.editor import Editor
from petbridge.cli.top.form import Form
from petbridge.cli.top.scroll import Scroll


@dataclass
class Entry:
    """A text for one purpose, which is fixed when it opens, however the list moves meanwhile."""

    label: str
    editor: Editor
    hint: str
    submit: Callable[[str], Action | None]
    # The request that it is about, which stays on screen.
    request: Json | None = None


@dataclass
class Confirm:
    question: str
    action: Action


@dataclass
class Resumable:
    # None until the hub has told.
    agents: list[Json] | None = None
    cursor: int = 0
    scroll: Scroll = field(default_factory=Scroll)


@dataclass
class Help:
    scroll: Scroll = field(default_factory=Scroll)


Dialog = Entry | Form | Confirm | Resumable | Help
