"""Reading a conversation from Qwen Code's chat record. A turn's id is its user message's."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from petbridge.connectors import history, row_fields
from petbridge.connectors.archives import About, Archive, LineFiles, first
from petbridge.connectors.history import MAX_SCAN, MAX_TITLE_SCAN, TranscriptEvent
from petbridge.connectors.payload import Payload, at, items, text
from petbridge.connectors.records import read_backwards, read_head, size_of
from petbridge.connectors.row_fields import summary, text_of

# Prefixes of the parts of a prompt that the user did not write.
_ADDED = ("<qwen:user-prompt-submit-context>", "<system-reminder>")
# Appears in the id of a model request made by a turn, but not of one for a title or the like.
_OF_A_TURN = "########"


class Chat(history.History):
    def __init__(self, folder: Path, conversation: str, named: str) -> None:
        self._folder, self._conversation, self._named = folder, conversation, named

    def exists(self) -> bool:
        return bool(size_of(self._path()))

    def title(self) -> str:
        path = self._path()
        rows = read_backwards(path, MAX_TITLE_SCAN, b'"custom_title"')
        names = (summary(at(row, "systemPayload", "customTitle")) for row in rows)
        head = read_head(path, MAX_TITLE_SCAN)
        prompts = (summary(_words(row)) for row in head if row.get("type") == "user")
        return next(filter(None, names), "") or next(filter(None, prompts), "")

    def entries(self) -> Iterator[TranscriptEvent]:
        every = history.current_branch(
            read_backwards(self._path(), MAX_SCAN),
            "uuid",
            ("parentUuid",),
            lambda row: row.get("type") == "user",
        )
        rows = (row for row in every if row.get("message") or _ends_a_request(row))
        for row, before in itertools.pairwise(itertools.chain(rows, [{}])):
            yield from reversed(list(_entries(row, before)))

    def _path(self) -> str:
        if self._named or not row_fields.is_id(self._conversation):
            return self._named
        return str(next(self._folder.glob(f"projects/*/chats/{self._conversation}.jsonl"), ""))


def _entries(row: Payload, before: Payload) -> Iterator[TranscriptEvent]:
    """Yields the row's entries, oldest first."""
    time, parts = row_fields.time_of(row.get("timestamp")), items(at(row, "message", "parts"))
    match row:
        case {"type": "user"}:
            if row.get("subtype") != "mid_turn_user_message":
                yield history.Began(time, text(row.get("uuid")))
            yield history.Prompted(time, "", _words(row))
        case {"type": "assistant"}:
            yield from filter(None, [_spent(row)])
            yield history.Said(time, "", _words(row))
            calls = [call for part in parts if (call := at(part, "functionCall"))]
            for call in calls:
                detail = row_fields.detail_of(at(call, "args"))
                yield history.Called(time, "", text(at(call, "id")), text(at(call, "name")), detail)
            # An interrupted reply is recorded too, but with no row that ends its model request.
            if not calls:
                yield history.Ended(time, "", "done" if _ends_a_request(before) else "interrupted")
        case {"type": "tool_result"}:
            for part in parts:
                yield history.Returned(time, "", text(at(part, "functionResponse", "id")))
        case {"systemPayload": {"uiEvent": {"event.name": "qwen-code.api_error"} as event}}:
            yield history.Ended(time, "", "error", text_of(event.get("error_message")))


def _ends_a_request(row: Payload) -> bool:
    """Whether the row records the end of one of the main conversation's requests to the model."""
    event = at(row, "systemPayload", "uiEvent")
    ended = at(event, "event.name") in ("qwen-code.api_response", "qwen-code.api_error")
    return ended and _OF_A_TURN in text(at(event, "prompt_id")) and not at(event, "subagent_name")


def _words(row: Payload) -> str:
    return text_of([part for part in items(at(row, "message", "parts")) if _is_spoken(part)])


def _is_spoken(part: object) -> bool:
    return not (at(part, "thought") or text(at(part, "text")).startswith(_ADDED))


def archive(folder: Path) -> Archive:
    patterns, marks = ("projects/*/chats/*.jsonl",), (b'"usageMetadata"',)
    return LineFiles(folder, patterns, _about, marks, lambda rows: map(_spent, rows))


def _about(file: Path, head: Iterator[Payload]) -> About:
    return About(file.stem, first(head, "cwd"))


def _spent(row: Payload) -> history.Spent | None:
    if not (counts := row.get("usageMetadata")):
        return None
    names = "promptTokenCount", "candidatesTokenCount", "cachedContentTokenCount"
    about = (
        row_fields.time_of(row.get("timestamp")),
        "",
        text(row.get("uuid")),
        text(row.get("model")),
    )
    return history.Spent(*about, row_fields.less_the_cache(row_fields.tokens_of(counts, *names)))
