"""Reading a conversation from OpenCode's SQLite database. A turn's id is its user message's."""

import itertools
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from petbridge.connectors import history, row_fields
from petbridge.connectors.archives import About, Archive, Saved
from petbridge.connectors.history import MAX_SCAN, TranscriptEvent
from petbridge.connectors.payload import MAX_PATH, Payload, at, parse, text
from petbridge.connectors.records import MAX_LINE, size_of
from petbridge.connectors.row_fields import summary, text_of
from petbridge.core.turns import Tokens

# The first two queries use an index, so their cost does not grow with the database.
_MESSAGES = "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created DESC, id DESC"
_PARTS = f"SELECT data FROM part WHERE message_id = ? AND length(data) <= {MAX_LINE} ORDER BY id"
_FIRST = "SELECT id FROM message WHERE session_id = ? ORDER BY time_created, id LIMIT 1"
_SESSIONS = "SELECT session_id, max(time_updated), count(*) FROM message GROUP BY session_id"
# `/undo` only marks a message. OpenCode deletes it and those after it at the next prompt, but keeps
# the marked message if the mark names one of its parts.
_UNDONE = """
    SELECT later.id FROM session
    JOIN message AS marked ON marked.id = json_extract(revert, '$.messageID')
    JOIN message AS later ON later.session_id = session.id
    WHERE session.id = ? AND (later.time_created, later.id) >= (marked.time_created, marked.id)
        AND (later.id != marked.id OR json_extract(revert, '$.partID') IS NULL)
"""
_UNTITLED = "New session - "
_REFUSALS = ("The user rejected permission to use this specific tool call.", "The user dismissed")
_BUSY_SECONDS = 2


class Message(NamedTuple):
    id: str
    info: Payload
    parts: list[Payload]


class Database(history.History):
    def __init__(self, file: Path, conversation: str) -> None:
        self._file, self._conversation = file, text(conversation)

    def exists(self) -> bool:
        return bool(self.ask("SELECT 1 FROM session WHERE id = ?", self._conversation))

    def title(self) -> str:
        rows = self.ask("SELECT title FROM session WHERE id = ?", self._conversation)
        if rows and not (title := summary(rows[0][0])).startswith(_UNTITLED):
            return title
        first = self.ask(_FIRST, self._conversation)
        parts = self.ask(_PARTS, first[0][0]) if first else []
        return summary(_words([_parse(data) for (data,) in parts]))

    def entries(self) -> Iterator[TranscriptEvent]:
        answered = False
        messages = itertools.chain(self._messages(), [Message("", {}, [])])
        for message, before in itertools.pairwise(messages):
            if message.info.get("role") == "assistant":
                answered = True
                yield from reversed(list(_from_the_model(message)))
            elif words := _words(message.parts):
                time = _time(message.info, "created")
                yield history.Prompted(time, "", words)
                if not _is_under_way(before, answered):
                    yield history.Began(time, message.id)

    def _messages(self) -> Iterator[Message]:
        """Newest first, without what was undone and the summaries that compaction writes."""
        budget, undone = MAX_SCAN, {id for (id,) in self.ask(_UNDONE, self._conversation)}
        with suppress(sqlite3.Error), closing(self._connect()) as database:
            for id, data in database.execute(_MESSAGES, [self._conversation]):
                parts = [part for (part,) in database.execute(_PARTS, [id])]
                message = Message(text(id), _parse(data), list(map(_parse, parts)))
                if message.info.get("summary") is not True and id not in undone:
                    yield message
                budget -= sum(len(each) for each in (data, *parts) if isinstance(each, str))
                if budget <= 0:
                    return

    def ask(self, query: str, *values: str) -> list[Any]:
        with suppress(sqlite3.Error), closing(self._connect()) as database:
            return database.execute(query, values).fetchall()
        return []

    def _connect(self) -> sqlite3.Connection:
        if not size_of(str(self._file)):
            raise sqlite3.OperationalError("not a database file")
        address = f"{self._file.absolute().as_uri()}?mode=ro"
        database = sqlite3.connect(address, uri=True, timeout=_BUSY_SECONDS)
        database.text_factory = lambda raw: raw.decode(errors="replace")
        return database


def _from_the_model(message: Message) -> Iterator[TranscriptEvent]:
    """Yields the message's entries, oldest first."""
    time = _time(message.info, "created")
    yield from filter(None, [_spent(message.info)])
    yield history.Said(time, "", _words(message.parts))
    for part in message.parts:
        if part.get("type") == "tool":
            call, state = text(part.get("callID")), part.get("state")
            detail = row_fields.detail_of(at(state, "input"))
            yield history.Called(time, "", call, text(part.get("tool")), detail)
            if at(state, "status") in ("completed", "error"):
                yield history.Returned(time, "", call)
    if ending := _ending(message):
        yield ending


def _ending(message: Message) -> history.Ended | None:
    time, error = _time(message.info, "completed"), message.info.get("error")
    refused = any(text(at(part, "state", "error")).startswith(_REFUSALS) for part in message.parts)
    if refused or at(error, "name") == "MessageAbortedError":
        return history.Ended(time, "", "interrupted")
    if error:
        cause = text_of(at(error, "data", "message") or at(error, "name"))
        return history.Ended(time, "", "error", cause)
    goes_on = message.info.get("finish") in ("tool-calls", "unknown")
    return history.Ended(time, "", "done") if time and not goes_on else None


def _is_under_way(message: Message, answered_since: bool) -> bool:
    """Whether a prompt that follows this message joins its turn.

    A message that was never completed, although the model has spoken since, was cut off by a crash.
    """
    if message.info.get("role") != "assistant" or _ending(message):
        return False
    return bool(_time(message.info, "completed")) or not answered_since


def _words(parts: list[Payload]) -> str:
    """A message's text, without what OpenCode added, such as the content of a mentioned file."""
    return text_of([p for p in parts if p.get("type") == "text" and not p.get("synthetic")])


def _time(info: Payload, name: str) -> float:
    milliseconds = at(info, "time", name)
    return milliseconds / 1000 if isinstance(milliseconds, int) and 0 < milliseconds < 2**53 else 0


def _parse(data: object) -> Payload:
    return parse(data) if isinstance(data, str) else {}


class _Sessions(Archive):
    def __init__(self, file: Path) -> None:
        self._file, self._database = file, Database(file, "")

    def saved(self) -> Iterator[Saved]:
        for id, changed, count in self._database.ask(_SESSIONS):
            yield Saved(str(self._file), text(id), row_fields.count(changed) / 1000, count)

    def about(self, saved: Saved) -> About:
        query = "SELECT parent_id, directory FROM session WHERE id = ?"
        parent, folder = next(iter(self._database.ask(query, saved.part)), (None, ""))
        return About(text(parent) or saved.part, text(folder, MAX_PATH), is_subagent=bool(parent))

    def spending(self, saved: Saved, skipped: Counter[str]) -> Iterable[history.Spent]:
        rows = self._database.ask(_MESSAGES, saved.part)
        return filter(None, (_spent(_parse(data)) for _, data in rows))


def archive(file: Path) -> Archive:
    return _Sessions(file)


def _spent(info: Payload) -> history.Spent | None:
    counts, time = info.get("tokens"), _time(info, "created")
    if not (counts and _time(info, "completed")):
        return None
    given, output, thoughts = (
        row_fields.count(at(counts, n)) for n in ("input", "output", "reasoning")
    )
    caches = (row_fields.count(at(counts, "cache", name)) for name in ("read", "write"))
    # Identify a response by its times, since a fork's copy of a message has a new id.
    response = f"{time} {_time(info, 'completed')}"
    return history.Spent(
        time, "", response, text(info.get("modelID")), Tokens(given, output + thoughts, *caches)
    )
