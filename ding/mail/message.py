"""A message's file name and text, as smalltalk has them. No I/O.

Front matter is read line by line, as smalltalk reads it. A YAML parser would refuse what people
type by hand, such as `subject: Re: the diff`, and would turn `from: no` into a boolean.
"""

import os
import re
from typing import NamedTuple

PRIORITIES = ("low", "normal", "high")
FILENAME = re.compile(r"[0-9]{13}-[0-9a-z]{6}\.md")

_CROCKFORD = "0123456789abcdefghjkmnpqrstvwxyz"
_OPENING = re.compile(r"\s*---[ \t]*\n")
_CLOSING = re.compile(r"^---[ \t]*(?:\n|\Z)", re.MULTILINE)
_FIELD = re.compile(r"[ \t]*([\w-]+)[ \t]*:(.*)")
_KEYS = ("from", "subject", "in-reply-to", "tags", "priority")
_LIST_ITEM = re.compile(r"""\s*("(?:[^"\\]|\\.)*"|'[^']*'|[^,]+)""")
_BARE = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]*")
_ESCAPES = {"\\": "\\", '"': '"', "n": "\n", "r": "\r", "t": "\t"}
_ESCAPED = str.maketrans({char: "\\" + letter for letter, char in _ESCAPES.items()})


class Message(NamedTuple):
    """A parsed message. `sender` is whatever the file claims, so it may be empty or invalid."""

    body: str
    sender: str = ""
    subject: str = ""
    in_reply_to: str = ""
    tags: tuple[str, ...] = ()
    priority: str = ""


def new_filename(now: float) -> str:
    suffix = "".join(_CROCKFORD[byte % 32] for byte in os.urandom(6))
    return f"{int(now * 1000):013d}-{suffix}.md"


def sent_at(filename: str) -> int:
    """When a message was sent, in Unix milliseconds by the sender's clock."""
    return int(filename[:13])


def parse(text: str) -> Message:
    """Text with no front matter, or with one that never closes, is all body."""
    opening = _OPENING.match(text)
    closing = opening and _CLOSING.search(text, opening.end())
    if not (opening and closing):
        return Message(text)
    fields = _fields(text[opening.end() : closing.start()])
    priority = _unquote(fields["priority"]).lower()
    items = _LIST_ITEM.findall(fields["tags"].strip().removeprefix("[").removesuffix("]"))
    return Message(
        body=text[closing.end() :],
        sender=_unquote(fields["from"]).lower(),
        subject=_unquote(fields["subject"]),
        in_reply_to=_unquote(fields["in-reply-to"]).lower(),
        tags=tuple(filter(None, map(_unquote, items))),
        priority=priority if priority in PRIORITIES else "",
    )


def looks_cut_off(text: str) -> bool:
    """Whether `text` ends before its body begins, as a file that is still being written may."""
    if "---".startswith(text.strip()):
        return True
    body = parse(text).body
    return bool(_OPENING.match(text)) and (body == text or not body.strip())


def render(message: Message) -> str:
    fields = {
        "from": _quote(message.sender),
        "subject": _quote(message.subject),
        "in-reply-to": _quote(message.in_reply_to),
        "tags": f"[{', '.join(map(_quote, message.tags))}]" if message.tags else "",
        "priority": message.priority,
    }
    head = "".join(f"{key}: {value}\n" for key, value in fields.items() if value)
    return f"---\n{head}---\n" + message.body.removesuffix("\n") + "\n"


def _fields(head: str) -> dict[str, str]:
    fields = dict.fromkeys(_KEYS, "")
    key = ""
    for line in head.split("\n"):
        text = line.strip()
        field = _FIELD.fullmatch(line)
        name = field[1].lower().replace("_", "-") if field else ""
        if field and (name in _KEYS or not line[0].isspace()):
            key = name
            # `>` and `|` say that the value is on the lines below.
            fields[key] = "" if field[2].strip() in (">", "|", ">-", "|-") else field[2]
        elif key == "tags" and text.startswith("- "):
            fields[key] += "," + text[2:]
        elif key and text and line[0].isspace() and not text.startswith("#"):
            fields[key] += " " + text
    return fields


def _unquote(value: str) -> str:
    value = value.strip()
    if len(value) < 2 or value[0] != value[-1] or value[0] not in "\"'":
        return value
    if value[0] == "'":
        return value[1:-1].replace("''", "'")
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[0]), value[1:-1])


def _quote(value: str) -> str:
    return value if not value or _BARE.fullmatch(value) else f'"{value.translate(_ESCAPED)}"'
