"""The `[[connector]]` tables, which describe programs that petbridge does not know."""

import re
from typing import Annotated

from msgspec import Meta

from ding.errors import UserError
from ding.terminal.keys import key_bytes
from petbridge.settings.fields import Table

# A placeholder for the conversation id, which petbridge generates.
ID = "{id}"

Pattern = Annotated[str, Meta(max_length=500)]


class Description(Table, frozen=True, kw_only=True):
    name: str
    command: tuple[str, ...]
    input: Pattern
    placeholder: Pattern = ""
    working: Pattern = ""
    dialog: Pattern = ""
    failure: Pattern = ""
    submit: str = "return"
    # Arguments that follow `command`. `resume` is None if the program cannot be resumed.
    new: tuple[str, ...] = ()
    resume: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,31}", self.name):
            raise ValueError('name must be 1 to 32 lower-case letters, digits or "-"')
        if not (self.command and self.command[0]):
            raise ValueError('command must name a program, such as ["aider"]')
        if not self.input:
            raise ValueError("input must match the start of the row where you type, such as '> '")
        for key in ("input", "placeholder", "working", "dialog", "failure"):
            _check_pattern(key, getattr(self, key))
        _check_submit(self.submit)
        if ID in "".join(self.resume or ()) and ID not in "".join(self.new):
            raise ValueError(f"resume has {ID}, so new must give the program one")


def anywhere(pattern: str) -> str:
    """Wrap `pattern` so that `re.match` finds it anywhere in a row."""
    flags = re.match(r"(\(\?[aiLmsux]+\))*", pattern)
    end = flags.end() if flags else 0
    return pattern and f"{pattern[:end]}.*?(?:{pattern[end:]})"


def _check_pattern(key: str, pattern: str) -> None:
    try:
        compiled = re.compile(pattern)
        re.compile(anywhere(pattern))
    except (re.error, OverflowError) as error:
        hint = "Put \\ before a plain ( [ ? * or +, in single quotes"
        raise ValueError(f"{key} is not a regular expression: {error}. {hint}") from None
    if pattern and compiled.match(""):
        raise ValueError(f"{key} matches an empty row, so it would match everywhere")
    if re.search(r"[\x00-\x1f]", pattern):
        raise ValueError(
            f"{key} holds a control character. It is matched against the text of one row, "
            "and needs single quotes if it has a \\"
        )


def _check_submit(key: str) -> None:
    try:
        sent = key_bytes(key)
    except UserError:
        raise ValueError('submit must be a key\'s name, such as "return" or "alt+return"') from None
    if sent.decode().isprintable() or sent in (b"\x1b", b"\x03"):
        raise ValueError("submit cannot be a letter, Esc or Ctrl-C, which would answer a dialog")
