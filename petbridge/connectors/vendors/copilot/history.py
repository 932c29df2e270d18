"""Copilot CLI's log of a conversation, `session-state/ID/events.jsonl`."""

from collections.abc import Iterator
from pathlib import Path

from petbridge.connectors import history, row_fields
from petbridge.connectors.archives import About, Archive, LineFiles, first
from petbridge.connectors.history import MAX_SCAN, MAX_TITLE_SCAN, TranscriptEvent
from petbridge.connectors.install.documents import Document, Syntax
from petbridge.connectors.payload import Payload, at, items, text
from petbridge.connectors.records import read_backwards, read_head, size_of
from petbridge.connectors.row_fields import MAX_TEXT, summary


class Events(history.History):
    def __init__(self, path: str) -> None:
        self._path = path

    def exists(self) -> bool:
        return bool(size_of(self._path))

    def title(self) -> str:
        if not self.exists():
            return ""
        about = Document(Path(self._path).with_name("workspace.yaml"), Syntax.YAML).peek()
        first = (entry for row in read_head(self._path, MAX_TITLE_SCAN) for entry in _entries(row))
        prompts = (summary(entry.text) for entry in first if isinstance(entry, history.Prompted))
        return summary(at(about, "name")) or next(filter(None, prompts), "")

    def entries(self) -> Iterator[TranscriptEvent]:
        for row in read_backwards(self._path, MAX_SCAN):
            yield from reversed(list(_entries(row)))


def _entries(row: Payload) -> Iterator[TranscriptEvent]:
    """Yields the row's entries, oldest first."""
    kind, data, time = row.get("type"), row.get("data"), row_fields.time_of(row.get("timestamp"))
    if row.get("agentId") or at(data, "parentToolCallId"):
        return
    words = text(at(data, "content"), MAX_TEXT)
    if kind == "user.message":
        if at(data, "delivery") != "steering":
            yield history.Began(time, text(at(data, "messageId")))
        yield history.Prompted(time, "", words)
    elif kind == "assistant.message":
        yield history.Said(time, "", words)
        calls = items(at(data, "toolRequests"))
        for call in calls:
            id, tool = text(at(call, "toolCallId")), text(at(call, "name"))
            yield history.Called(time, "", id, tool, row_fields.detail_of(at(call, "arguments")))
        if not calls:
            yield history.Ended(time, "", "done")
    elif kind == "tool.execution_complete":
        yield history.Returned(time, "", text(at(data, "toolCallId")))
    elif kind == "session.error":
        yield history.Ended(time, "", "error", text(at(data, "message"), MAX_TEXT))
    elif kind == "abort":
        yield history.Ended(time, "", "interrupted")


def archive(folder: Path) -> Archive:
    return LineFiles(folder, ("session-state/*/events.jsonl",), _about)


def _about(file: Path, head: Iterator[Payload]) -> About:
    return About(file.parent.name, first(head, "data", "context", "cwd"))
