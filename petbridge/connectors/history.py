"""What was said and done in a conversation, read from the vendor's own files when asked for.

This is private content: it goes to the operator alone, and is never stored. It is not escaped for a
terminal. Every method blocks, so the hub calls it in a thread. Times are seconds since the epoch,
and 0 where the vendor gives none.

A connector converts its records to `TranscriptEvent` values, newest first. This module
groups those into turns.
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Literal

from msgspec import Struct

from petbridge.connectors.payload import Payload, text
from petbridge.connectors.row_fields import MAX_SUMMARY, MAX_TEXT, summary
from petbridge.core.turns import Tokens, added

# Bytes from a transcript's end that one query may read. Anything older is out of reach.
MAX_SCAN = 64 * 2**20
# Bytes at either end of a file in which a title is looked for.
MAX_TITLE_SCAN = 2**20
# How many turns back a turn is looked for by its id.
MAX_TURNS_BACK = 200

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
    updated: float  # the time of the turn's latest entry
    prompt: str  # with any message that joined the turn while it ran, after a blank line
    actions: tuple[Action, ...]
    reply: str  # the model's final message, or its latest text so far
    outcome: Outcome  # only the latest turn can be unfinished, even if its agent has died
    error: str = ""
    partial: bool = False  # the turn's beginning is damaged or out of reach
    limit: "Limited | None" = None  # the usage limit that made the turn fail
    tokens: dict[str, Tokens] = {}  # by model
    first_response: str = ""  # the id of the first response that `tokens` counts
    # For search: the model's text before its reply, and in full each detail that `actions`
    # shortens.
    asides: tuple[str, ...] = ()


class TranscriptEvent(Struct, frozen=True):
    """One event in a transcript. `turn` is empty where the record names no turn."""

    at: float
    turn: str


class Began(TranscriptEvent, frozen=True):
    pass


class Prompted(TranscriptEvent, frozen=True):
    """A prompt. Empty `text` means that a hook made the turn continue."""

    text: str


class Said(TranscriptEvent, frozen=True):
    text: str


class Proposed(Said, frozen=True):
    """A plan that the model proposed."""


class Called(TranscriptEvent, frozen=True):
    call: str
    tool: str
    detail: str


class Returned(TranscriptEvent, frozen=True):
    call: str


class Ended(TranscriptEvent, frozen=True):
    outcome: Outcome
    error: str = ""


class Resumed(TranscriptEvent, frozen=True):
    """The previous turn continues, although it seemed to have ended."""


class Limited(TranscriptEvent, frozen=True):
    """A usage limit is reached."""

    window: str  # such as "5-hour"
    resets: float


class Spent(TranscriptEvent, frozen=True):
    """One response of the model. A vendor may write it more than once, under the same id."""

    response: str
    model: str
    tokens: Tokens
    for_an_hour: int = 0  # how many cache-write tokens went to the dearer one-hour cache


class Closed(TranscriptEvent, frozen=True):
    """Marks a turn's end: any later entry belongs to another turn."""


class History(ABC):
    """One conversation's history. If it is gone or unreadable, it has no title and no turns."""

    @abstractmethod
    def exists(self) -> bool:
        """Whether the vendor still has the conversation, so that it can be resumed."""

    @abstractmethod
    def title(self) -> str:
        """The conversation's name, or else the start of its first prompt."""

    @abstractmethod
    def entries(self) -> Iterator[TranscriptEvent]:
        """Yields the main conversation's entries, newest first, reading lazily."""

    def file(self) -> str:
        """The transcript's path, for connectors that read more from it. Empty if unknown."""
        return ""

    def action(self) -> Action | None:
        """The latest turn's most recent tool call, running or finished. None if it made none."""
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
        """The last `count` turns, oldest first."""
        return list(itertools.islice(turns_of(self.entries()), count))[::-1]

    def since(self, time: float) -> list[Turn]:
        """The turns in which anything happened at or after `time`, oldest first."""
        turns = turns_of(self.entries())
        return list(itertools.takewhile(lambda turn: not 0 < turn.updated < time, turns))[::-1]

    def turn(self, id: str) -> Turn | None:
        recent = itertools.islice(turns_of(self.entries()), MAX_TURNS_BACK)
        return next((turn for turn in recent if id and turn.id == id), None)


def current_branch(
    rows: Iterable[Payload],
    id_key: str,
    parent_keys: tuple[str, ...],
    is_prompt: Callable[[Payload], bool],
) -> Iterator[Payload]:
    """Yields the rows on the path to a tree-shaped transcript's last row, newest first.

    `rows` is newest first too. A rewind leaves the undone turns in the file, between a row and its
    parent. Parallel tool calls lie there too, so such rows are dropped only if one is a prompt.
    """
    wanted: str | None = None
    between: list[Payload] = []
    for row in rows:
        if wanted is not None and text(row.get(id_key)) != wanted:
            between.append(row)
            continue
        yield from () if any(map(is_prompt, between)) else between
        yield row
        between, parent = [], next(filter(None, (text(row.get(key)) for key in parent_keys)), "")
        if not parent and parent_keys[0] in row and id_key in row:
            return
        wanted = parent or None
    # The parent is damaged or out of reach, so nothing shows that these were undone.
    yield from between


def turns_of(entries: Iterable[TranscriptEvent]) -> Iterator[Turn]:
    """Groups entries into turns. Both the input and the output are newest first."""
    latest = True
    for draft in _drafts(entries):
        # A vendor's own housekeeping, such as compaction, may look like a turn with nothing in it.
        if draft.has_content:
            yield draft.finish(latest)
            latest = False


def _drafts(entries: Iterable[TranscriptEvent]) -> Iterator["_Draft"]:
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
        self._asides: list[str] = []
        self._returned: set[str] = set()
        self._ending: Ended | None = None
        self._limit: Limited | None = None
        self._spent: dict[str, Spent] = {}
        # Text that comes before a tool call only announces the call, and is not part of the reply.
        self._before_a_call = False
        # Set once a `Resumed` is read: text from before it is not part of the reply.
        self._is_resumed = False

    @property
    def has_content(self) -> bool:
        error = self._ending and self._ending.error
        return bool(self._prompts or self._last_words or self.actions or error)

    def takes(self, entry: TranscriptEvent) -> bool:
        """Whether `entry` belongs to this turn. If not, this turn's beginning is lost."""
        if isinstance(entry, Closed):
            return not self.has_content or self._is_resumed
        # A command that was left running reports its result during a later turn.
        return isinstance(entry, Returned | Spent) or not (
            entry.turn and self._id not in ("", entry.turn)
        )

    def add(self, entry: TranscriptEvent) -> None:
        if isinstance(entry, Returned):
            self._returned.add(entry.call)
            return
        if isinstance(entry, Spent):
            self._spent.setdefault(entry.response, entry)
            return
        self._id = self._id or entry.turn
        self._at, self._updated = entry.at or self._at, max(entry.at, self._updated)
        match entry:
            case Began():
                self.whole = True
            case Resumed():
                self._is_resumed = True
            case Closed() if not self._is_resumed:
                self._ending = Ended(entry.at, entry.turn, "done")
            case Ended():
                self._before_a_call = False
                # An ending that was followed by more work did not end the turn.
                if not (self._prompts or self._last_words or self.actions):
                    self._ending = entry
            case Limited():
                self._limit = self._limit or entry
            case Prompted():
                self._before_a_call = False
                self._prompts.append(entry.text)
            case Said() if entry.text.strip():
                self._last_words = self._last_words or entry.text
                is_aside = self._before_a_call or self._is_resumed
                (self._asides if is_aside else self._replies).append(entry.text)
            case Called():
                self._before_a_call = True
                running = not (self._ending or entry.call in self._returned)
                self.actions.append(Action(entry.tool, summary(entry.detail), entry.at, running))
                self._asides += [entry.detail] * (len(entry.detail) > MAX_SUMMARY)

    def finish(self, latest: bool) -> Turn:
        # A turn that has no ending and is not the latest was cut off, as by a crash.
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
            asides=tuple(self._asides),
            limit=self._limit if ending.outcome == "error" else None,
            tokens=added((each.model, each.tokens) for each in self._spent.values()),
            first_response=next(reversed(self._spent), ""),
        )


def _joined(newest_first: list[str]) -> str:
    return "\n\n".join(filter(None, reversed(newest_first)))[:MAX_TEXT]
