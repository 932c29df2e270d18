"""Hooking into Claude Code's status line, the only place where it reports its usage."""

import shlex

from petbridge.connectors.install.documents import Data
from petbridge.connectors.install.parts import Part
from petbridge.connectors.install.setup import is_our_command
from petbridge.connectors.payload import at

# The user's own command is kept inside ours, so it still runs, and can be put back.
_START = "petbridge_input=$(cat); printf '%s\\n' \"$petbridge_input\" | ("
_SILENCE = ") >/dev/null 2>&1"
_THEN = "; printf '%s\\n' \"$petbridge_input\" | eval "


class StatusLine(Part):
    """`value` is the hook's command."""

    def add(self, data: Data) -> None:
        line = self._reach(data, self.keys, dict)
        theirs = _theirs(line["command"]) if self.present(data) else line.get("command")
        then = _THEN + shlex.quote(str(theirs)) if theirs else ""
        line.update(type="command", command=_START + self.value + _SILENCE + then)

    def remove(self, data: Data) -> None:
        if not self.present(data):
            return
        line = at(data, *self.keys)
        if theirs := _theirs(line["command"]):
            line["command"] = theirs
        else:
            self._drop(data)

    def present(self, data: Data) -> bool:
        command = str(at(data, *self.keys, "command"))
        return command.startswith(_START) and is_our_command(command.removeprefix(_START))


def _theirs(command: str) -> str:
    quoted = command.partition(_SILENCE + _THEN)[2]
    try:
        return " ".join(shlex.split(quoted))
    except ValueError:  # Edited by hand, and no longer valid shell.
        return quoted
