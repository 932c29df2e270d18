"""The variables that codex-pet-bridge's clients read. An empty one counts as unset."""

import os

from ding.errors import UserError


def text(name: str, default: str = "") -> str:
    return os.environ.get(name, "").strip() or default


def number(name: str, default: int) -> int:
    given = text(name, str(default))
    if not (given.isascii() and given.isdecimal() and len(given) < 10 and int(given)):
        raise UserError(f"{name} must be a whole number from 1 to 999999999, such as {default}.")
    return int(given)


def send_timeout() -> float:
    return number("PET_NOTIFY_TIMEOUT_MS", number("PET_BRIDGE_HOOK_TIMEOUT_MS", 1200)) / 1000


def max_message() -> int:
    return number("PET_NOTIFY_MAX_MESSAGE_CHARS", 500)
