"""The connector for a program that a `[[connector]]` table describes. It reads only the screen."""

import re
import uuid
from collections.abc import Sequence

from ding.terminal.profiles import Box, Profile, program_name
from petbridge.connectors.arguments import CommandLine
from petbridge.connectors.connector import Connector
from petbridge.settings.connectors import ID, Description, anywhere

_FAILURE_ROWS = 3


class Described(Connector):
    next_step = "It is described in the config: `petbridge start` runs it."

    def __init__(self, description: Description) -> None:
        self.description = description
        # Built-in connectors have these as class variables.
        vars(self).update(name=description.name, title=description.name)

    def new_command(self) -> tuple[str, ...]:
        """The command that starts a new conversation."""
        return (*self.description.command, *_with_id(self.description.new, str(uuid.uuid4())))

    def shows_a_failure(self, screen: str) -> bool:
        """Searches only the rows just above the input box, so an earlier failure is ignored."""
        rows, box = screen.splitlines(), re.compile(self.description.input)
        # The screen's text comes without the spaces that end a row.
        boxes = [place for place, row in enumerate(rows) if box.match(f"{row} ")] or [len(rows)]
        since_its_prompt = rows[boxes[-2] + 1 if boxes[1:] else 0 : boxes[-1]]
        worded = [row for row in since_its_prompt if any(map(str.isalnum, row))]
        return any(re.search(self.description.failure, row) for row in worded[-_FAILURE_ROWS:])

    def command_line(self) -> CommandLine | None:
        new, resume = self.description.new, self.description.resume
        return None if resume is None else _Arguments(resume="", new=new, again=resume)

    def profile(self) -> Profile:
        given = self.description
        return Profile(
            name=given.name,
            # In a longer command, the first word may be an interpreter that runs other programs
            # too.
            programs=tuple(map(program_name, given.command)) if len(given.command) == 1 else (),
            box=Box(given.input, placeholder=given.placeholder),
            working=anywhere(given.working),
            hides_box_to_work=not given.working,
            dialog=anywhere(given.dialog),
            submit=given.submit,
            submits_apart=True,
            has_screen_alone=True,
        )


class _Arguments(CommandLine, frozen=True, kw_only=True):
    """Nothing is known of the program's own options, so all are kept as they were given."""

    new: tuple[str, ...]
    again: tuple[str, ...]

    def without_prompt(self, arguments: Sequence[str]) -> tuple[str, ...]:
        return tuple(arguments)

    def resuming(self, arguments: Sequence[str], conversation: str) -> tuple[str, ...] | None:
        before, id, after = (
            _find(self.again, arguments) or _find(self.new, arguments) or (arguments, "", ())
        )
        if not id and ID in "".join(self.again):
            return None
        return (*before, *_with_id(self.again, id), *after)


def _with_id(words: Sequence[str], id: str) -> list[str]:
    return [word.replace(ID, id) for word in words]


def _find(
    words: Sequence[str], arguments: Sequence[str]
) -> tuple[Sequence[str], str, Sequence[str]] | None:
    """Finds the template `words` in `arguments`. Returns (before, the id in it, after), or None."""
    pattern = re.escape("\0".join(words)).replace(re.escape(ID), r"([^\0]+)")
    for start in range(len(arguments) if words else 0):
        end = start + len(words)
        if found := re.fullmatch(pattern, "\0".join(arguments[start:end])):
            return arguments[:start], "".join(found.groups()[:1]), arguments[end:]
    return None
