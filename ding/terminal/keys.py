"""The bytes that a named key sends. Programs take these in every keyboard mode."""

import difflib

from ding.errors import UserError
from ding.text import shorten

_PLAIN = {
    "return": b"\r",
    "tab": b"\t",
    "escape": b"\x1b",
    "space": b" ",
    "backspace": b"\x7f",
}
_CURSOR = {"up": b"A", "down": b"B", "right": b"C", "left": b"D", "home": b"H", "end": b"F"}
_FIRST_FUNCTION = {"f1": b"P", "f2": b"Q", "f3": b"R", "f4": b"S"}
_NUMBERED = {"insert": 2, "delete": 3, "pageup": 5, "pagedown": 6} | {
    f"f{number}": code for number, code in enumerate((15, 17, 18, 19, 20, 21, 23, 24), 5)
}
_ALIASES = {"enter": "return", "esc": "escape", "del": "delete"}
_MODIFIERS = {"shift": 1, "alt": 2, "ctrl": 4}
NAMES = (*_PLAIN, *_CURSOR, *_NUMBERED, *_FIRST_FUNCTION)


def key_bytes(name: str, *, application_cursor: bool = False) -> bytes:
    """The bytes for a key name such as `return`, `ctrl+u` or `shift+tab`, in any letter case."""
    *held, key = name.strip().lower().split("+")
    key = _ALIASES.get(key, key)
    if not set(held) <= _MODIFIERS.keys():
        raise _unknown(name)
    bits = sum(_MODIFIERS[modifier] for modifier in set(held))
    if final := _CURSOR.get(key) or _FIRST_FUNCTION.get(key):
        if bits:
            return b"\x1b[1;%d%s" % (bits + 1, final)
        return (b"\x1bO" if application_cursor or key in _FIRST_FUNCTION else b"\x1b[") + final
    if code := _NUMBERED.get(key):
        return b"\x1b[%d;%d~" % (code, bits + 1) if bits else b"\x1b[%d~" % code
    if key not in _PLAIN and not (len(key) == 1 and " " < key <= "~"):
        raise _unknown(name)
    return _character(key, bits)


def _character(key: str, bits: int) -> bytes:
    plain = _PLAIN.get(key, key.encode())
    prefix = b"\x1b" if bits & _MODIFIERS["alt"] else b""
    rest = bits & ~_MODIFIERS["alt"]
    if not rest:
        return prefix + plain
    if rest == _MODIFIERS["ctrl"] and (plain == b" " or b"@" <= plain.upper() <= b"_"):
        return prefix + bytes([plain[0] & 0x1F])
    if rest == _MODIFIERS["shift"] and (key == "tab" or plain.isalpha()):
        return prefix + (b"\x1b[Z" if key == "tab" else plain.upper())
    return b"\x1b[%d;%du" % (plain[0], bits + 1)  # this combination has no legacy encoding


def _unknown(name: str) -> UserError:
    nearest = difflib.get_close_matches(name.lower(), NAMES, 1)
    hint = f"Did you mean {nearest[0]}?" if nearest else f"There are: {', '.join(NAMES)}."
    return UserError(
        f"There is no key {shorten(name, 40)!r}. {hint} "
        "Put ctrl+, alt+ or shift+ before a name or a character."
    )
