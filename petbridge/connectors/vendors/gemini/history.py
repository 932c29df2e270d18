"""Gemini CLI's record of a conversation, `tmp/PROJECT/chats/session-TIME-ID.jsonl`.

A message is written again, whole, each time that it changes. The newest copy counts.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from petbridge.connectors import history, row_fields
from petbridge.connectors.archives import About, Archive, LineFiles, first
from petbridge.connectors.history import MAX_SCAN, MAX_TITLE_SCAN, TranscriptEvent
from petbridge.connectors.payload import Payload, at, items, text
from petbridge.connectors.records import read_backwards, read_head, size_of
from petbridge.connectors.row_fields import MAX_TEXT, summary, text_of

# Prefixes of the user messages that Gemini CLI writes itself.
_NOT_TYPED = ("<session_context>", "<state_snapshot>")
_FROM_A_HOOK = re.compile(r"\s*<hook_context>.*?</hook_context>\s*", re.DOTALL)
_OVER = ("success", "error", "cancelled")


class Chat(history.History):
    def __init__(self, folder: Path, conversation: str, path: str = "") -> None:
        self._folder, self._conversation, self._named = folder, conversation, path

    def exists(self) -> bool:
        return bool(self.path())

    def title(self) -> str:
        path = self.path()
        rows = read_backwards(path, MAX_TITLE_SCAN, b'"summary"')
        names = (summary(at(row, "$set", "summary")) for row in rows)
        first = (entry for row in read_head(path, MAX_TITLE_SCAN) for entry in _entries(row))
        prompts = (summary(entry.text) for entry in first if isinstance(entry, history.Prompted))
        return next(filter(None, names), "") or next(filter(None, prompts), "")

    def entries(self) -> Iterator[TranscriptEvent]:
        seen, undone_from = set(), ""
        for row in read_backwards(self.path(), MAX_SCAN):
            id = text(row.get("id"))
            # A rewind names the first message that it takes back.
            if undone_from:
                undone_from = "" if id == undone_from else undone_from
            elif "$rewindTo" in row:
                undone_from = text(row["$rewindTo"])
            elif id not in seen:
                seen.add(id)
                yield from reversed(list(_entries(row)))

    def path(self) -> str:
        """The largest file with this id: resuming can leave a second one that has no turn in it."""
        if not row_fields.is_id(self._conversation):
            return ""
        beside = Path(self._named).parent if self._named else None
        pattern = f"session-*-{self._conversation[:8]}.jsonl"
        found = beside.glob(pattern) if beside else self._folder.glob(f"tmp/*/chats/{pattern}")
        own = (path for path in map(str, found) if conversation_in(path) == self._conversation)
        return max(own, key=size_of, default="")


def conversation_in(path: str) -> str:
    return text(at(next(read_head(path, MAX_TITLE_SCAN), None), "sessionId"))


def ending_in(row: Payload) -> history.Ended | None:
    """Returns the ending if the row records an API error or a cancellation, or else None."""
    time, words = row_fields.time_of(row.get("timestamp")), text(row.get("content"), MAX_TEXT)
    if row.get("type") == "error" and words.startswith("[API Error"):
        return history.Ended(time, "", "error", words)
    if row.get("type") == "info" and words == "Request cancelled.":
        return history.Ended(time, "", "interrupted")
    return None


def _entries(row: Payload) -> Iterator[TranscriptEvent]:
    """Yields the row's entries, oldest first."""
    time = row_fields.time_of(row.get("timestamp"))
    if row.get("type") == "user":
        words = _FROM_A_HOOK.sub("", text_of(row.get("displayContent") or row.get("content")))
        if words.strip() and not words.startswith(_NOT_TYPED):
            yield history.Began(time, text(row.get("id")))
            yield history.Prompted(time, "", words)
    elif row.get("type") == "gemini" and row.get("model"):  # A row with no model is filler.
        words, calls = text_of(row.get("content")), items(row.get("toolCalls"))
        yield from filter(None, [_spent(row)])
        yield history.Said(time, "", words)
        for call in calls:
            id, tool = text(at(call, "id")), text(at(call, "name"))
            yield history.Called(time, "", id, tool, row_fields.detail_of(at(call, "args")))
            if at(call, "status") in _OVER:
                yield history.Returned(time, "", id)
        if words.strip() and not calls:
            yield history.Ended(time, "", "done")
    elif ending := ending_in(row):
        yield ending


def archive(folder: Path) -> Archive:
    patterns = ("tmp/*/chats/session-*.jsonl", "tmp/*/chats/*/*.jsonl")
    return LineFiles(folder, patterns, _about, (b'"tokens"',), lambda rows: map(_spent, rows))


def _about(file: Path, head: Iterator[Payload]) -> About:
    is_subagent, folder = file.parent.name != "chats", ""
    with suppress(OSError, ValueError):
        folder = (file.parents[1 + is_subagent] / ".project_root").read_text("utf-8").strip()
    return About(file.parent.name if is_subagent else first(head, "sessionId"), folder, is_subagent)


def _spent(row: Payload) -> history.Spent | None:
    if not (counts := row.get("tokens")):
        return None
    tokens = row_fields.tokens_of(counts, "input", "output", "cached")
    about = (
        row_fields.time_of(row.get("timestamp")),
        "",
        text(row.get("id")),
        text(row.get("model")),
    )
    return history.Spent(*about, row_fields.less_the_cache(tokens, at(counts, "thoughts")))
