"""Reading a hook's payload defensively, since vendors do not guarantee its shape."""

import hashlib
import json
from typing import Any

from msgspec import UNSET, UnsetType

from petbridge.core.requests import Question

Payload = dict[str, Any]

MAX_NAME = 128
MAX_PATH = 4096


def parse(raw: bytes | str) -> Payload:
    """Parses a JSON object, and returns {} for anything else.

    Uses `json` because msgspec rejects the lone surrogates (half an emoji) that Node can write.
    """
    try:
        value = json.loads(raw.decode("utf-8-sig", "replace") if isinstance(raw, bytes) else raw)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def at(value: object, *path: str) -> Any:
    """`value[a][b]`, or None where the path leads nowhere."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def items(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def text(value: object, limit: int = MAX_NAME) -> str:
    """Truncates a string and makes it safe for UTF-8 and file names. A non-string gives ""."""
    if not isinstance(value, str):
        return ""
    return value[:limit].replace("\0", "").encode(errors="replace").decode()


def percent(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not value >= 0:
        return None
    return float(min(value, 100))


def digest(*values: object) -> str:
    return hashlib.sha256(_json(values).encode(errors="replace")).hexdigest()[:16]


def spell_out(arguments: object) -> str:
    """Formats a tool's whole input for a person to approve: the command, then the other fields."""
    fields = dict(arguments) if isinstance(arguments, dict) else {"input": arguments}
    lines: list[Any] = [fields.pop("command")] if isinstance(fields.get("command"), str) else []
    lines += [f"{key}: {v if isinstance(v, str) else _json(v)}" for key, v in fields.items()]
    return "\n".join(lines).encode(errors="backslashreplace").decode()


def question_of(asked: object) -> Question:
    """Reads `{question, options: [{label, description}]}`, a shape that several vendors share."""
    options = items(at(asked, "options"))
    about = tuple(words(at(option, "description")) for option in options)
    return Question(
        words(at(asked, "question")),
        tuple(words(at(option, "label")) for option in options),
        multiple=True in (at(asked, "multiple"), at(asked, "multiSelect")),
        descriptions=about if any(about) else (),
        free_text=at(asked, "custom") is not False,
    )


def words(value: object) -> str:
    """Makes a string safe to encode, without truncating it. A non-string gives ""."""
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else ""


def _json(value: object) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, sort_keys=True)
    except RecursionError:
        return "(nested too deeply to show)"


def resets_of(five_hours: object, seven_days: object) -> tuple[int, int] | UnsetType:
    times = [at(window, "resets_at") for window in (five_hours, seven_days)]
    one, other = (time if type(time) is int and 0 < time < 2**33 else 0 for time in times)
    return (one, other) if one or other else UNSET
