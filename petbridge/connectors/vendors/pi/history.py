"""Reading a conversation from Pi's session file. A turn's id is the time of its first message."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from petbridge.connectors import history, row_fields
from petbridge.connectors.archives import About, Archive, LineFiles, first
from petbridge.connectors.history import MAX_SCAN, MAX_TITLE_SCAN, TranscriptEvent
from petbridge.connectors.payload import Payload, at, items, text
from petbridge.connectors.records import read_backwards, read_head, size_of
from petbridge.connectors.row_fields import summary, text_of

# A turn's outcome by its message's `stopReason`. With any other reason, the turn continues.
_OUTCOMES: dict[str, history.Outcome] = {
    "stop": "done",
    "length": "done",
    "error": "error",
    "aborted": "interrupted",
}


class SessionFile(history.History):
    def __init__(self, sessions: Path, conversation: str, named: str) -> None:
        self._sessions, self._conversation, self._named = sessions, conversation, named

    def exists(self) -> bool:
        return bool(size_of(self._path()))

    def title(self) -> str:
        path, mark = self._path(), b'"session_info"'
        head = list(read_head(path, MAX_TITLE_SCAN))
        rows = itertools.chain(read_backwards(path, MAX_TITLE_SCAN, mark), reversed(head))
        names = (summary(row.get("name")) for row in rows if row.get("type") == "session_info")
        prompts = (summary(_words(row)) for row in head if _role(row) == "user")
        return next(names, "") or next(filter(None, prompts), "")

    def entries(self) -> Iterator[TranscriptEvent]:
        rows = history.current_branch(
            read_backwards(self._path(), MAX_SCAN),
            "id",
            ("parentId",),
            lambda row: _role(row) == "user",
        )
        spoken = (row for row in rows if _role(row) in ("user", "assistant", "toolResult"))
        for row, before in itertools.pairwise(itertools.chain(spoken, [{}])):
            yield from reversed(list(_entries(row, before)))

    def _path(self) -> str:
        if self._named or not row_fields.is_id(self._conversation):
            return self._named
        return str(next(self._sessions.glob(f"**/*_{self._conversation}.jsonl"), ""))


def _entries(row: Payload, before: Payload) -> Iterator[TranscriptEvent]:
    """Yields the row's entries, oldest first."""
    time, message = row_fields.time_of(row.get("timestamp")), row["message"]
    if _role(row) == "toolResult":
        yield history.Returned(time, "", text(message.get("toolCallId")))
    elif _role(row) == "user":
        # A prompt sent mid-turn is written after the model's later rows, and begins no new turn.
        sent, written = message.get("timestamp"), row_fields.time_of(before.get("timestamp"))
        if not (isinstance(sent, int) and sent < written * 1000):
            yield history.Began(time, text(str(sent)))
        yield history.Prompted(time, "", _words(row))
    else:
        yield from filter(None, [_spent(row)])
        yield history.Said(time, "", _words(row))
        for call in items(message.get("content")):
            if at(call, "type") == "toolCall":
                detail = row_fields.detail_of(call.get("arguments"))
                yield history.Called(time, "", text(call.get("id")), text(call.get("name")), detail)
        if outcome := _OUTCOMES.get(text(message.get("stopReason"))):
            error = text_of(message.get("errorMessage")) if outcome == "error" else ""
            yield history.Ended(time, "", outcome, error)


def _role(row: Payload) -> str:
    return text(at(row, "message", "role"))


def _words(row: Payload) -> str:
    return text_of(at(row, "message", "content"))


def archive(sessions: Path) -> Archive:
    return LineFiles(
        sessions, ("**/*.jsonl",), _about, (b'"usage"',), lambda rows: map(_spent, rows)
    )


def _about(file: Path, head: Iterator[Payload]) -> About:
    header = next(head, {})
    return About(text(header.get("id")), first(itertools.chain([header], head), "cwd"))


def _spent(row: Payload) -> history.Spent | None:
    if not (counts := at(row, "message", "usage")):
        return None
    time, model = text(row.get("timestamp")), text(at(row, "message", "model"))
    tokens = row_fields.tokens_of(counts, "input", "output", "cacheRead", "cacheWrite")
    # A row's id is short, and unique only in its file.
    return history.Spent(
        row_fields.time_of(time), "", f"{text(row.get('id'))} {time}", model, tokens
    )
