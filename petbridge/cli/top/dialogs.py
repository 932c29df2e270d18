"""The dialogs, which take keyboard input away from the list. `model.py` handles keys. No I/O."""

from collections.abc import Callable
from dataclasses import dataclass, field

from petbridge.cli.listing import Json
from petbridge.cli.top.actions import Action
from petbridge.cli.top.editor import Editor
from petbridge.cli.top.form import Form
from petbridge.cli.top.scroll import Scroll


@dataclass
class TextInput:
    """A text input. Its target is fixed when it opens, even if the list reorders meanwhile."""

    label: str
    editor: Editor
    hint: str
    submit: Callable[[str], Action | None]
    # The request that the text answers, which stays on screen.
    request: Json | None = None


@dataclass
class Confirm:
    question: str
    action: Action


@dataclass
class Resumable:
    # None until the hub has replied.
    agents: list[Json] | None = None
    cursor: int = 0
    scroll: Scroll = field(default_factory=Scroll)


@dataclass
class Help:
    scroll: Scroll = field(default_factory=Scroll)


Dialog = TextInput | Form | Confirm | Resumable | Help
