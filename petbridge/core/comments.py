"""Review comments: turning them into a prompt, and parsing them from a reviewing agent's reply."""

import re
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

MAX_COMMENTS = 200
MAX_TEXT = 4000
MAX_QUOTE = 500

_FINDING = re.compile(
    r"[\s*`>-]*(?:\d+[.)]\s+)?[*`]*(?:[ab]/)?([^\s:`*][^:`*]*):(\d{1,9})(?:-\d+)?[*`]*[:\s]\s*(\S.*)"
)


class Remark(Struct, frozen=True, kw_only=True):
    """A comment from a person or a reviewing agent. With no path, it is about the whole change."""

    # Relative to the repository's root.
    path: Annotated[str, Meta(max_length=4096, pattern=r"^[^\x00]*$")] = ""
    line: Annotated[int, Meta(ge=0, le=10**9)] = 0
    # The comment is on a removed line, so `line` is its number in the old file.
    removed: bool = False
    text: Annotated[str, Meta(max_length=MAX_TEXT)]


class Comment(Remark, frozen=True, kw_only=True):
    """A stored format: add fields with defaults, and rename none."""

    id: str
    # The line as it was when the comment was made.
    quote: str = ""
    # The vendor whose agent wrote the comment. Empty if a person wrote it.
    by: str = ""


def as_prompt(comments: Sequence[Comment]) -> str:
    parts = [
        "Here is my review of your work. The files may have changed since, so each line is quoted."
    ]
    for each in comments:
        place = f"{each.path}:{each.line}{' (a line that you removed)' * each.removed}"
        heading = f"{place}\n> {each.quote}\n" if each.path else ""
        parts.append(f"{heading}{f'[From {each.by}] ' if each.by else ''}{each.text}")
    return "\n\n".join(parts)


def request_for_review(patch: str, folder: str) -> str:
    return (
        f"Review this change to the repository in {folder}. Change no file, and run no command.\n\n"
        f"{patch}\n\nReport only real faults. Give each on one line, as PATH:LINE: what is wrong, "
        "where LINE is its number in the new file. If there is none, reply NONE."
    )


def findings_in(reply: str) -> list[Remark]:
    """Parses `PATH:LINE: text` lines. Any other reply but NONE is kept as one general remark."""
    matches = filter(None, (_FINDING.fullmatch(line[:MAX_TEXT]) for line in reply.splitlines()))
    found = [Remark(path=match[1], line=int(match[2]), text=match[3].strip()) for match in matches]
    if found or reply.strip().rstrip(".").upper() in ("", "NONE"):
        return found[:MAX_COMMENTS]
    return [Remark(text=reply.strip()[:MAX_TEXT])]
