"""What was said and done in a conversation, read from the vendor's own files when asked for.

All of it is content: it goes to the operator alone, and is never stored. None of it is safe for a
terminal yet. Every method blocks, so the hub calls it in a thread. Times are seconds since the
epoch, and 0 where the vendor gives none.

A vendor turns its records into `Entry` values, newest first. This module makes turns of them.
"""

import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Literal

from msgspec import Struct

from petbridge.connectors.payload import at, items, text

# Bytes from a transcript's end that one question may read. Anything older is out of reach.
MAX_SCAN = 64 * 2**20
# Bytes at either end of a file in which a title is looked for.
MAX_TITLE_SCAN = 2**20
# Characters: of a prompt or a reply, and of a title or an action's one line.
MAX_TEXT = 2**20
MAX_SUMMARY = 300
# How many turns back a turn is looked for by its id.
MAX_TURNS_BACK = 200
# A tool's argument that says best what the call does.
_TELLING = (
    *("command", "cmd", "pattern", "file_path", "filePath", "notebook_path", "path"),
    *("url", "query", "description"),
)

Outcome = Literal["unfinished", "done", "error", "interrupted"]


class Action(Struct, frozen=True):
    """One call of a tool."""

    tool: str
    detail: str  # one line: the command, the file or the like
    at: float = 0
    running: bool = False  # it has no result yet, and its turn has not ended


class Turn(Struct, frozen=True):
    id: str  # as the vendor's hooks and channel name it
    at: float
    updated: float  # the time of the last thing in it
    prompt: str  # with any message that joined the turn while it ran, after a blank line
    actions: tuple[Action, ...]
    reply: str  # its final message, or the last words so far
    outcome: Outcome  # only the latest turn can be unfinished, even if its agent has died
    error: str = ""
    partial: bool = False  # its beginning is damaged or out of reach


class Entry(Struct, frozen=True):
    """One thing in a transcript. `turn` is empty where the record does not say."""

    at: float
    turn: str


class Began(Entry, frozen=True):
    pass


class Prompted(Entry, frozen=True):
    """With no text, a hook made the turn go on."""

    text: str


class Said(Entry, frozen=True):
    text: str


class Proposed(Said, frozen=True):
    """A plan."""


class Called(Entry, frozen=True):
    call: str
    tool: str
    detail: str


class Returned(Entry, frozen=True):
    call: str


class Ended(Entry, frozen=True):
    outcome: Outcome
    error: str = ""


class Closed(Entry, frozen=True):
    """Whatever follows belongs to another turn."""


class History(ABC):
    """One conversation. One that is gone or unreadable has no title and no turns."""

    @abstractmethod
    def exists(self) -> bool:
        """Whether the vendor still has it, so that it can be resumed."""

    @abstractmethod
    def title(self) -> str:
        """Its name, or else the start of its first prompt."""

    @abstractmethod
    def entries(self) -> Iterator[Entry]:
        """Of the main conversation, newest first, read only as far as they are iterated."""

    def action(self) -> Action | None:
        """What the latest turn is doing, or else what it did last."""
        draft = _Draft()
        for entry in self.entries():
            if not draft.takes(entry):
                break
            draft.add(entry)
            if draft.actions or draft.whole:
                break
        return next(iter(draft.actions), None)

    def plan(self) -> str:
        """The plan that the latest turn proposed, if it did."""
        latest = itertools.takewhile(lambda entry: not isinstance(entry, Began), self.entries())
        return next((entry.text for entry in latest if isinstance(entry, Proposed)), "")

    def last(self, count: int) -> list[Turn]:
        """Oldest first."""
        return list(itertools.islice(turns_of(self.entries()), count))[::-1]

    def since(self, time: float) -> list[Turn]:
        """The turns in which anything happened at or after `time`, oldest first."""
        turns = turns_of(self.entries())
        return list(itertools.takewhile(lambda turn: not 0 < turn.updated < time, turns))[::-1]

    def turn(self, id: str) -> Turn | None:
        recent = itertools.islice(turns_of(self.entries()), MAX_TURNS_BACK)
        return next((turn for turn in recent if id and turn.id == id), None)


def turns_of(entries: Iterable[Entry]) -> Iterator[Turn]:
    """Both newest first."""
    latest = True
    for draft in _drafts(entries):
        # A vendor's own housekeeping, such as compaction, may look like a turn with nothing in it.
        if draft.has_content:
            yield draft.finish(latest)
            latest = False


def _drafts(entries: Iterable[Entry]) -> Iterator["_Draft"]:
    draft = _Draft()
    for entry in entries:
        if not draft.takes(entry):
            yield draft
            draft = _Draft()
        draft.add(entry)
        if draft.whole:
            yield draft
            draft = _Draft()
    yield draft


class _Draft:
    """A turn that is being read from its end. Its lists are newest first."""

    def __init__(self) -> None:
        self.whole = False
        self.actions: list[Action] = []
        self._id = self._last_words = ""
        self._at = self._updated = 0.0
        self._prompts: list[str] = []
        self._replies: list[str] = []
        self._returned: set[str] = set()
        self._ending: Ended | None = None
        # Words that a tool call follows only announce that call, and are no reply.
        self._before_a_call = False

    @property
    def has_content(self) -> bool:
        error = self._ending and self._ending.error
        return bool(self._prompts or self._last_words or self.actions or error)

    def takes(self, entry: Entry) -> bool:
        """False for an entry of an earlier turn, which shows that this one's beginning is lost."""
        if isinstance(entry, Closed):
            return not self.has_content
        # A command that was left running reports its result during a later turn.
        return isinstance(entry, Returned) or not (entry.turn and self._id not in ("", entry.turn))

    def add(self, entry: Entry) -> None:
        if isinstance(entry, Returned):
            self._returned.add(entry.call)
            return
        self._id = self._id or entry.turn
        self._at, self._updated = entry.at or self._at, max(entry.at, self._updated)
        match entry:
            case Began():
                self.whole = True
            case Closed():
                self._ending = Ended(entry.at, entry.turn, "done")
            case Ended():
                self._before_a_call = False
                # An ending that more work follows was not the turn's last.
                if not (self._prompts or self._last_words or self.actions):
                    self._ending = entry
            case Prompted():
                self._before_a_call = False
                self._prompts.append(entry.text)
            case Said() if entry.text.strip():
                self._last_words = self._last_words or entry.text
                if not self._before_a_call:
                    self._replies.append(entry.text)
            case Called():
                self._before_a_call = True
                running = not (self._ending or entry.call in self._returned)
                self.actions.append(Action(entry.tool, entry.detail, entry.at, running))

    def finish(self, latest: bool) -> Turn:
        # A turn with no ending that another follows was cut off, as by a crash.
        ending = self._ending or Ended(0, "", "unfinished" if latest else "interrupted")
        return Turn(
            id=self._id,
            at=self._at,
            updated=self._updated,
            prompt=_joined(self._prompts),
            actions=tuple(
                Action(a.tool, a.detail, a.at, a.running and latest) for a in self.actions[::-1]
            ),
            reply=_joined(self._replies) or self._last_words,
            outcome=ending.outcome,
            error=ending.error,
            partial=not self.whole,
        )


def _joined(newest_first: list[str]) -> str:
    return "\n\n".join(filter(None, reversed(newest_first)))[:MAX_TEXT]


def summary(value: object) -> str:
    """One short line."""
    return " ".join(text(value, 10 * MAX_SUMMARY).split())[:MAX_SUMMARY]


def detail_of(arguments: object) -> str:
    """One line about a tool's input."""
    values = [at(arguments, name) for name in _TELLING]
    values += arguments.values() if isinstance(arguments, dict) else [arguments]
    return next(filter(None, map(summary, values)), "")


def text_of(content: object) -> str:
    """A message's content is a string, or a list of blocks of which some have text."""
    blocks = (text(at(block, "text"), MAX_TEXT) for block in items(content))
    return text(content, MAX_TEXT) or "\n".join(filter(None, blocks))[:MAX_TEXT]


def time_of(stamp: object) -> float:
    """Of an ISO 8601 time."""
    try:
        return datetime.fromisoformat(text(stamp)).timestamp()
    except (ValueError, OverflowError, OSError):
        return 0


def is_id(conversation: str) -> bool:
    """Whether it is safe in a file name, a pattern and a command line."""
    return bool(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,127}", conversation))
