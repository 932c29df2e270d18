"""Reading a conversation from Claude Code's transcript, `projects/FOLDER/ID.jsonl`."""

import re
from collections.abc import Iterator
from pathlib import Path

from petbridge.connectors import history
from petbridge.connectors.history import MAX_SCAN, MAX_TITLE_SCAN, Entry, summary, text_of
from petbridge.connectors.payload import Payload, at, items, text
from petbridge.connectors.records import read_backwards, read_head, size_of
from petbridge.connectors.vendors.claude_code.progress import INTERRUPTED

_TITLES = ("customTitle", "aiTitle")  # the person's own name for it comes first
_COMMAND = re.compile(r"<command-(name|args)>(.*?)</command-\1>", re.DOTALL)
_SHELL = re.compile(r"<bash-input>(.*)</bash-input>\Z", re.DOTALL)
_PASTE = re.compile(r"\s*<pasted_content([^>]*)>\n?(.*?)\n?</pasted_content\1?>\s*\Z", re.DOTALL)


class Transcript(history.History):
    def __init__(self, folder: Path, conversation: str, path: str) -> None:
        self._folder, self._conversation, self._named = folder, conversation, path

    def exists(self) -> bool:
        return bool(self._path())

    def title(self) -> str:
        """It writes the title again every few turns, so the file's end has it."""
        path = self._path()
        rows = list(read_backwards(path, MAX_TITLE_SCAN, b'-title"'))
        names = (summary(row.get(key)) for key in _TITLES for row in rows)
        first = (entry for row in read_head(path, MAX_TITLE_SCAN) for entry in _entries(row))
        prompts = (summary(entry.text) for entry in first if isinstance(entry, history.Prompted))
        return next(filter(None, names), "") or next(filter(None, prompts), "")

    def entries(self) -> Iterator[Entry]:
        # A command such as /model is a user's row and then its output, and is no turn.
        after_local_output = False
        for row in read_backwards(self._path(), MAX_SCAN):
            if row.get("type") == "user" or row.get("subtype") == "local_command":
                words = text(at(row, "message", "content") or row.get("content"))
                local = after_local_output and words.startswith("<command-")
                after_local_output = words.startswith("<local-command-std")
                if local:
                    continue
            yield from reversed(list(_entries(row)))

    def _path(self) -> str:
        if size_of(self._named):
            return self._named
        if not history.is_id(self._conversation):
            return ""
        found = map(str, self._folder.glob(f"projects/*/{self._conversation}.jsonl"))
        return next(filter(size_of, found), "")


def _entries(row: Payload) -> Iterator[Entry]:
    """In the order in which they happened."""
    if row.get("isSidechain") or row.get("isCompactSummary"):
        return
    time = history.time_of(row.get("timestamp"))
    if row.get("type") == "assistant":
        yield from _from_the_model(row, time)
    elif row.get("type") == "user":
        yield from _to_the_model(row, time)
    elif row.get("subtype") == "turn_duration":
        yield history.Closed(time, "")
    elif at(row, "attachment", "commandMode") == "prompt":  # typed while the turn ran
        yield history.Prompted(time, "", _as_typed(text_of(at(row, "attachment", "prompt"))))


def _from_the_model(row: Payload, time: float) -> Iterator[Entry]:
    content = at(row, "message", "content")
    words = text_of(content)
    if row.get("isApiErrorMessage"):
        yield history.Ended(time, "", "error", words)
        return
    if at(row, "message", "model") == "<synthetic>":  # filler that it adds on resuming
        return
    yield history.Said(time, "", words)
    for block in items(content):
        if at(block, "type") == "tool_use":
            detail = history.detail_of(block.get("input"))
            yield history.Called(time, "", text(block.get("id")), text(block.get("name")), detail)
    # Each block of a message has a row of its own, and the model's thinking comes before its words.
    if words and at(row, "message", "stop_reason") == "end_turn":
        yield history.Ended(time, "", "done")


def _to_the_model(row: Payload, time: float) -> Iterator[Entry]:
    content, turn = at(row, "message", "content"), text(row.get("promptId"))
    words = text_of(content)
    if results := [block for block in items(content) if at(block, "type") == "tool_result"]:
        yield from (history.Returned(time, turn, text(b.get("tool_use_id"))) for b in results)
    elif words in INTERRUPTED:
        yield history.Ended(time, "", "interrupted")
    elif row.get("isMeta") and not row.get("turnOrigin"):
        if words.startswith("Stop hook feedback"):
            yield history.Prompted(time, "", "")
    elif not words.startswith(("<local-command-", "<bash-stdout>")):
        yield history.Began(time, turn)
        yield history.Prompted(time, turn, _as_typed(words))


def _as_typed(words: str) -> str:
    """A prompt without the tags that Claude Code puts round some."""
    if words.startswith("<command-") and (parts := dict(_COMMAND.findall(words[:4096]))):
        return f"{parts.get('name', '')} {parts.get('args', '')}".strip()
    if shell := _SHELL.match(words):
        return f"!{shell[1]}"
    return paste[2] if (paste := _PASTE.match(words)) else words
