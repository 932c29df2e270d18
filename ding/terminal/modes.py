"""The settings that a program leaves in a terminal: how to repeat them, and take them back."""

import re
from collections.abc import Mapping

# Private modes that are off unless a program sets them, and those that are on.
_OFF = (
    1,
    5,
    6,
    9,
    12,
    45,
    66,
    69,
    1000,
    1002,
    1003,
    1004,
    1005,
    1006,
    1007,
    1015,
    1016,
    2004,
    2031,
)
DEFAULTS = dict.fromkeys(_OFF, False) | {7: True, 25: True}
ALTERNATE_SCREENS = (47, 1047, 1049)
SYNCHRONIZED = 2026
# These modes act once, and leave no state to repeat.
_MOMENTARY = (3, 1048, SYNCHRONIZED)
# A terminal's keyboard stack may hold only eight entries. These limits just bound our memory.
_MAX_KEYBOARD_STACK = 64
_MAX_REMEMBERED = 512

_SET = re.compile(rb"\x1b\[(\??)([\d;]+)([hl])")
_KEYBOARD = re.compile(rb"\x1b\[([<>=])(\d*)(?:;(\d*))?[\d;]*u")
# Pairs of a setting's sequence, of which only the last use counts, and the sequence that undoes it.
_SETTINGS = (
    (re.compile(rb"\x1b[=>]"), rb"\033>"),
    (re.compile(rb"\x1b\[\d* q"), rb"\033[0 q"),
    (re.compile(rb"\x1b\[>(\d{1,2})[\d;]*m"), rb"\033[>\1m"),
    (re.compile(rb"\x1b\](1[012]);"), rb"\033]1\1\007"),
    (re.compile(rb"\x1b\]4;"), rb"\033]104\007"),
    (re.compile(rb"\x1b\]9;4;"), rb"\033]9;4;0\007"),
)
PLAIN_PEN = b"\x1b[0m\x1b]8;;\x1b\\\x1b(B\x0f"
# Setting margins moves the cursor, hence the save and restore.
_NO_MARGINS = b"\x1b7\x1b[r\x1b8"


def set_mode(number: int, on: bool) -> bytes:
    sequence = b"\x1b[?%d%s" % (number, b"h" if on else b"l")
    return b"\x1b7%s\x1b8" % sequence if number == 6 and not on else sequence  # it homes the cursor


class Modes:
    """Follows the sequences that `OutputReader` calls MODE."""

    def __init__(self) -> None:
        self._clear()

    def _clear(self) -> None:
        self.alternate: int | None = None  # the mode that entered the alternate screen
        # In order of last use: the mouse modes override one another.
        self.private: dict[int, bool] = {}
        self._settings: dict[bytes, bytes] = {}  # keyed by the sequence that undoes each
        # The kitty keyboard flags of the main and the alternate screen; the first is the base.
        self._stacks = ([0], [0])

    @property
    def keyboard_flags(self) -> int:
        return self._stacks[self.alternate is not None][-1]

    def follow(self, sequence: bytes) -> bytes:
        """Returns the bytes to pass on. A pop is limited to the flags that the program pushed."""
        if found := _SET.fullmatch(sequence):
            for number in filter(None, found[2].split(b";")):
                self._set(bool(found[1]), int(number[-9:]), found[3] == b"h")
        elif found := _KEYBOARD.fullmatch(sequence):
            return self._keyboard(found)
        elif sequence == b"\x1bc":
            self._clear()
        elif sequence == b"\x1b[!p":
            for mode in (1, 6, 25, 66):
                self.private.pop(mode, None)
            for undo in (b"\x1b[4l", b"\x1b>"):
                self._settings.pop(undo, None)
        else:
            for pattern, template in _SETTINGS:
                if (found := pattern.match(sequence)) and len(self._settings) < _MAX_REMEMBERED:
                    self._settings[found.expand(template)] = sequence
        return sequence

    def _set(self, private: bool, number: int, on: bool) -> None:
        if not private:
            if number in (4, 20):  # insert, and newline
                self._settings[b"\x1b[%dl" % number] = b"\x1b[%d%s" % (number, b"h" if on else b"l")
        elif number in ALTERNATE_SCREENS:
            self.alternate = (self.alternate or number) if on else None
        elif number not in _MOMENTARY and (
            number in DEFAULTS or len(self.private) < _MAX_REMEMBERED
        ):
            self.private.pop(number, None)
            self.private[number] = on

    def _keyboard(self, found: re.Match[bytes]) -> bytes:
        stack = self._stacks[self.alternate is not None]
        value = int(found[2][-9:] or 0)
        if found[1] == b"<":
            count = min(value or 1, len(stack) - 1)
            del stack[len(stack) - count :]
            return b"\x1b[<%du" % count if count else b""
        if found[1] == b"=":
            stack[-1] = {b"2": stack[-1] | value, b"3": stack[-1] & ~value}.get(found[3], value)
        elif len(stack) < _MAX_KEYBOARD_STACK:
            stack.append(value)
        else:
            return b""
        return found[0]

    def repeat_keyboard(self, *, alternate: bool) -> bytes:
        base, *pushed = self._stacks[alternate]
        return (b"\x1b[=%du" % base if base else b"") + b"".join(b"\x1b[>%du" % f for f in pushed)

    def repeat(self) -> bytes:
        """The sequences that set these modes again. `Emulator.replay` adds screen and keyboard."""
        private = (set_mode(number, on) for number, on in self.private.items())
        return b"".join([*private, *self._settings.values()])

    def undo(self, before: Mapping[int, bool]) -> bytes:
        """Forgets all settings, and returns bytes that undo them. Private modes go to `before`."""
        parts = [set_mode(SYNCHRONIZED, False)]
        if self.alternate is None and self._stacks[1] != [0]:
            self.alternate = 1049  # else the alternate screen's next user inherits the flags
            parts.append(set_mode(self.alternate, True))
        if self.alternate is not None:
            parts += [self._undo_keyboard(1), set_mode(self.alternate, False)]
        parts += [self._undo_keyboard(0), *self._settings]
        wanted = {
            number: before.get(number, DEFAULTS.get(number, False)) for number in self.private
        }
        # Off first: turning one mouse mode off turns them all off.
        parts += [
            set_mode(number, wanted[number]) for number in sorted(wanted, key=wanted.__getitem__)
        ]
        self._clear()
        return b"".join([*parts, _NO_MARGINS, PLAIN_PEN])

    def _undo_keyboard(self, screen: int) -> bytes:
        base, *pushed = self._stacks[screen]
        pops = b"\x1b[<%du" % len(pushed) if pushed else b""
        return pops + (b"\x1b[=0u" if base else b"")
