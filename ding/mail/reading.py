"""Listing, reading and threading, in the JSON shapes of smalltalk's commands and tools."""

import difflib
from collections import defaultdict
from pathlib import Path
from typing import Any

from ding.errors import UserError
from ding.mail.inbox import (
    HEAD_CHARS,
    MAX_BODY_BYTES,
    Inbox,
    check_filename,
    inboxes,
    read_head,
    read_text,
)
from ding.mail.message import Message, parse, sent_at


def existing(inbox: Inbox) -> Inbox:
    if not inbox.exists():
        raise UserError(f"There is no inbox named {inbox.agent} in {inbox.root}.{guess(inbox)}")
    return inbox


def guess(inbox: Inbox) -> str:
    """A "Did you mean" sentence naming the most similar other inbox, or "" if none is similar."""
    others = [other.agent for other in inboxes(inbox.root) if other.agent != inbox.agent]
    near = difflib.get_close_matches(inbox.agent, others, n=1)
    return f" Did you mean {near[0]}?" if near else ""


def select(inbox: Inbox, *, archive: bool = False, since: int = 0, sender: str = "") -> list[Path]:
    """The matching messages, oldest first. Files are opened only to filter by `sender`."""
    folder = inbox.archive_folder if archive else inbox.unread_folder
    names = inbox.archived() if archive else inbox.unread()
    paths = [folder / name for name in names if sent_at(name) >= since]
    return [path for path in paths if not sender or read_head(path).sender == sender.lower()]


def summary(path: Path) -> dict[str, Any]:
    head = read_head(path)
    return {
        "filename": path.name,
        "ts": sent_at(path.name),
        "from": head.sender or None,
        "subject": head.subject or None,
        "inReplyTo": head.in_reply_to or None,
        "tags": list(head.tags),
        "priority": head.priority or None,
    }


def read_message(path: Path) -> Message:
    """Reads a message. One that is over `send`'s size limit is truncated, with a note saying so.

    Only another program can have written such a message.
    """
    limit = HEAD_CHARS + MAX_BODY_BYTES
    text = read_text(path, limit + 1)
    if len(text) > limit:
        text = f"{text[:limit]}\n[petbridge cut this message short. All of it is in {path}]\n"
    return parse(text)


def whole(path: Path) -> dict[str, Any]:
    message = read_message(path)
    optional = {
        "subject": message.subject,
        "inReplyTo": message.in_reply_to,
        "tags": list(message.tags),
        "priority": message.priority,
    }
    given = {key: value for key, value in optional.items() if value}
    return {
        "filename": path.name,
        "identity": path.parent.parent.name,
        "folder": path.parent.name,
        "message": {"from": message.sender, **given, "body": message.body},
    }


def read_with_attachments(inbox: Inbox, filename: str) -> dict[str, Any]:
    attachments = [str(path) for path in inbox.attachments(check_filename(filename))]
    return whole(inbox.locate(filename)) | {"attachments": attachments}


def thread(root: Path, filename: str, *, tree: bool) -> list[tuple[Path, int]]:
    """A message, what it answers and what answers it, from every inbox, each with its depth.

    Oldest first, or with `tree` each reply after its parent.
    """
    paths = {
        path.name: path
        for inbox in inboxes(root)
        for path in (*select(inbox), *select(inbox, archive=True))
    }
    if check_filename(filename) not in paths:
        raise UserError(f"No inbox in {root} has the message {filename}.")
    parents = {name: read_head(path).in_reply_to for name, path in paths.items()}
    depths = _depths(filename, parents)
    return [(paths[name], depths[name]) for name in (depths if tree else sorted(depths))]


def _depths(filename: str, parents: dict[str, str]) -> dict[str, int]:
    """Maps a thread's messages to depths, in tree order. Anyone can write a reply loop."""
    above = {filename: None}
    name = filename
    while (name := parents[name]) in parents and name not in above:
        above[name] = None
    depths = {name: depth for depth, name in enumerate(reversed(above))}

    replies = defaultdict(list)
    for name in sorted(parents, reverse=True):
        replies[parents[name]].append(name)
    stack = list(replies[filename])
    while stack:
        if (name := stack.pop()) not in depths:
            depths[name] = depths[parents[name]] + 1
            stack += replies[name]
    return depths
