"""Choosing the key that submits an input box, from the bindings in a user's key map."""

from collections.abc import Iterable

from ding.errors import UserError
from ding.terminal.keys import key_bytes

_NAMES = {"enter": "return", "control": "ctrl", "meta": "alt", "opt": "alt", "option": "alt"}


def key_name(binding: object) -> str:
    """A binding's name as `pty send` spells it: `alt+return` for `Meta+Enter` or `alt-enter`."""
    parts = str(binding).strip().lower().replace("-", "+").split("+")
    *held, key = (_NAMES.get(part, part) for part in parts)
    return "+".join([*sorted(held), key])


def submit_key(usual: str, bindings: Iterable[object]) -> str:
    """Returns `usual` if it is among `bindings`, else the first safe binding, else "".

    A key sequence cannot be sent, and a letter or Esc would answer a dialog that came up meanwhile.
    """
    names = [key_name(binding) for binding in bindings]
    return usual if usual in names else next(filter(_is_safe, names), "")


def _is_safe(name: str) -> bool:
    try:
        sent = key_bytes(name)
    except UserError:
        return False
    return not (sent.decode().isprintable() or sent in (b"\x1b", b"\x03"))


def one_or_many(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]
