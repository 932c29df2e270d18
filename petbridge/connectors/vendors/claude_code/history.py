"""Reading a conversation from Claude Code's transcript, `projects/FOLDER/ID.jsonl`."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

from petbridge.connectors import history, row_fields
from petbridge.connectors.archives import About, Archive, LineFiles, first
from petbridge.connectors.history import MAX_SCAN, MAX_TITLE_SCAN, TranscriptEvent
from petbridge.connectors.payload import Payload, at, items, text
from petbridge.connectors.records import read_backwards, read_head, size_of
from petbridge.connectors.row_fields import summary, text_of
from petbridge.connectors.vendors.claude_code.progress import INTERRUPTED

_TITLES = ("customTitle", "aiTitle")  # the title that the user chose comes first
# A compaction starts a new root row, which names the row before it in `logicalParentUuid`.
_PARENTS = ("parentUuid", "logicalParentUuid")
_WINDOWS = {"five_hour": "5-hour", "seven_day": "weekly"}
_COMMAND = re.compile(r"<command-(name|args)>(.*?)</command-\1>", re.DOTALL)
_SHELL = re.compile(r"<bash-input>(.*)</bash-input>\Z", re.DOTALL)
_PASTE = re.compile(r"\s*<pasted_content([^>]*)>\n?(.*?)\n?</pasted_content\1?>\s*\Z", re.DOTALL)


class Transcript(history.History):
    def __init__(self, folder: Path, conversation: str, path: str) -> None:
        self._folder, self._conversation, self._named = folder, conversation, path

    def exists(self) -> bool:
        return bool(self.file())

    def title(self) -> str:
        """Claude Code rewrites the title every few turns, so it is near the file's end."""
        path = self.file()
        rows = list(read_backwards(path, MAX_TITLE_SCAN, b'-title"'))
        names = (summary(row.get(key)) for key in _TITLES for row in rows)
        first = (entry for row in read_head(path, MAX_TITLE_SCAN) for entry in _entries(row))
        prompts = (summary(entry.text) for entry in first if isinstance(entry, history.Prompted))
        return next(filter(None, names), "") or next(filter(None, prompts), "")

    def entries(self) -> Iterator[TranscriptEvent]:
        # A local command such as /model writes a user row and then its output, but is not a turn.
        after_local_output = False
        own = (row for row in read_backwards(self.file(), MAX_SCAN) if not row.get("isSidechain"))
        for row in history.current_branch(own, "uuid", _PARENTS, _is_prompt):
            if row.get("type") == "user" or row.get("subtype") == "local_command":
                words = text(at(row, "message", "content") or row.get("content"))
                local = after_local_output and words.startswith("<command-")
                after_local_output = words.startswith("<local-command-std")
                if local:
                    continue
            yield from reversed(list(_entries(row)))

    def file(self) -> str:
        if size_of(self._named):
            return self._named
        if not row_fields.is_id(self._conversation):
            return ""
        found = map(str, self._folder.glob(f"projects/*/{self._conversation}.jsonl"))
        return next(filter(size_of, found), "")


def _is_prompt(row: Payload) -> bool:
    return any(isinstance(entry, history.Began) for entry in _entries(row))


def _entries(row: Payload) -> Iterator[TranscriptEvent]:
    """Yields the row's entries, oldest first."""
    if row.get("isSidechain") or row.get("isCompactSummary"):
        return
    time = row_fields.time_of(row.get("timestamp"))
    if row.get("type") == "assistant":
        yield from _from_the_model(row, time)
    elif row.get("type") == "user":
        yield from _to_the_model(row, time)
    elif row.get("subtype") == "turn_duration":
        yield history.Closed(time, "")
    elif at(row, "attachment", "commandMode") == "prompt":  # typed while the turn ran
        yield history.Prompted(time, "", _as_typed(text_of(at(row, "attachment", "prompt"))))


def _from_the_model(row: Payload, time: float) -> Iterator[TranscriptEvent]:
    content = at(row, "message", "content")
    words = text_of(content)
    if row.get("isApiErrorMessage"):
        if at(limit := row.get("quotaLimits"), "status") == "rejected":
            window = _WINDOWS.get(text(at(limit, "rateLimitType"))[:9], "")
            yield history.Limited(time, "", window, row_fields.count(at(limit, "resetsAt")))
        yield history.Ended(time, "", "error", words)
        return
    if at(row, "message", "model") == "<synthetic>":  # filler that Claude Code adds on resuming
        return
    yield from filter(None, [spent(row)])
    yield history.Said(time, "", words)
    for block in items(content):
        if at(block, "type") == "tool_use":
            detail = row_fields.detail_of(block.get("input"))
            yield history.Called(time, "", text(block.get("id")), text(block.get("name")), detail)
    # Each block of a message has a row of its own, and the model's thinking comes before its words.
    if words and at(row, "message", "stop_reason") == "end_turn":
        yield history.Ended(time, "", "done")


def spent(row: Payload) -> history.Spent | None:
    message, used = row.get("message"), at(row, "message", "usage")
    if not used or at(message, "model") == "<synthetic>":
        return None
    caches = "cache_read_input_tokens", "cache_creation_input_tokens"
    tokens = row_fields.tokens_of(used, "input_tokens", "output_tokens", *caches)
    for_an_hour = row_fields.count(at(used, "cache_creation", "ephemeral_1h_input_tokens"))
    response = text(at(message, "id") or row.get("uuid"))
    time = row_fields.time_of(row.get("timestamp"))
    return history.Spent(time, "", response, text(at(message, "model")), tokens, for_an_hour)


def _to_the_model(row: Payload, time: float) -> Iterator[TranscriptEvent]:
    content, turn = at(row, "message", "content"), text(row.get("promptId"))
    words = text_of(content)
    if results := [block for block in items(content) if at(block, "type") == "tool_result"]:
        yield from (history.Returned(time, turn, text(b.get("tool_use_id"))) for b in results)
    elif words in INTERRUPTED:
        yield history.Ended(time, "", "interrupted")
    elif words.startswith("<task-notification>"):
        # A background task has ended, and the turn that started it continues.
        yield history.Resumed(time, "")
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


def archive(folder: Path) -> Archive:
    patterns = ("projects/*/*.jsonl", "projects/*/*/subagents/**/*.jsonl")
    return LineFiles(folder, patterns, _about, (b'"usage"',), _responses)


def _responses(rows: Iterable[Payload]) -> Iterator[history.Spent | None]:
    """Each block of a response has a row, and the last has its full counts."""
    for _, (*_, last) in groupby(rows, lambda row: at(row, "message", "id") or row):
        yield spent(last)


def _about(file: Path, head: Iterator[Payload]) -> About:
    owner = next((up.parent.name for up in file.parents[:3] if up.name == "subagents"), "")
    return About(owner or file.stem, first(head, "cwd"), is_subagent=bool(owner))
