"""Answering open requests. A `Way` is a route by which an answer can reach the asking agent.

The board lists a request for as long as its agent waits. The request is answerable while a way is
attached. Ways supply the text of what is asked, and one of them carries the first answer. Ways and
that text live only in memory.
"""

import os
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import IntEnum, auto

import trio
from msgspec.structs import replace

from petbridge.core.access import Refusal
from petbridge.core.agents import Agent
from petbridge.core.requests import Answer, Content, Decided, Kind, Move, Phase, Request, request_id
from petbridge.core.times import iso
from petbridge.core.updates import Update
from petbridge.flow.board import Board
from petbridge.flow.intake import Intake
from petbridge.flow.signals import Signal
from petbridge.store.database import StorageError

MAX_ANSWERABLE = 200
KEPT_DECISIONS = 10_000
# How long to wait for the agent to confirm an answer, which takes well under a second. This is less
# than a command waits for the hub.
CARRY_SECONDS = 8


class Through(IntEnum):
    """The kinds of way, best first. A request's best attached way carries its answer."""

    WORKER = auto()
    CHANNEL = auto()
    HOOK = auto()
    KEYS = auto()
    # The link to the remote host that owns the request. Such a request has no other way.
    LINK = auto()


@dataclass(eq=False)
class Way:
    # The id of the request that this way can answer.
    id: str
    through: Through
    content: Content
    # Set only on the way that was chosen to carry the answer.
    answer: Answer | None = None
    closed: trio.Event = field(default_factory=trio.Event)
    # Set once the answer is delivered or delivery has failed. `lost` says why it failed.
    done: trio.Event = field(default_factory=trio.Event)
    lost: str = ""

    async def wait(self) -> Answer | None:
        """The answer to carry. None if the request has closed, or another way carries it."""
        await self.closed.wait()
        return self.answer

    async def confirmed(self) -> None:
        """Wait until the agent confirms the answer. Raises Refusal.

        Someone may have answered at the keyboard first, and only the agent knows.
        """
        with trio.move_on_after(CARRY_SECONDS):
            await self.done.wait()
            if self.lost:
                raise Refusal(409, "not_taken", f"The agent did not take the answer: {self.lost}.")
            return
        raise Refusal(504, "no_receipt", "The answer was sent, and the agent has not confirmed it.")


class Requests:
    def __init__(self, db: sqlite3.Connection, board: Board, intake: Intake) -> None:
        # How many approvers of each kind are present.
        self.approvers: Counter[str] = Counter()
        self.approvers_changed = Signal()
        self._db = db
        self._board = board
        self._intake = intake
        # By request id, each list with the best way first.
        self._ways: dict[str, list[Way]] = {}
        # The open requests that were ever answerable, so that a person may have seen what they ask.
        self._offered: set[str] = set()
        # By request id: what hooks said the request asks, whether or not the hook is held.
        self._noted: dict[str, Content] = {}
        # What remote hosts' requests ask. Those have their own limits, and do not use up ours.
        self._far: dict[str, Content] = {}

    @contextmanager
    def approver(self, surface: str) -> Iterator[None]:
        """Someone can answer from `surface` for the length of this block."""
        self.approvers += Counter([surface])
        self.approvers_changed.fire()
        try:
            yield
        finally:
            self.approvers -= Counter([surface])
            self.approvers_changed.fire()

    @contextmanager
    def ask(
        self, agent: Agent, tool: str, content: Content, kind: Kind = Kind.PERMISSION
    ) -> Iterator[Way]:
        """For a worker, which has no witnesses: list a request for the length of this block."""
        id, time = request_id(os.urandom(16)), iso(self._intake.clock())
        asked = Request(kind=kind, tool=tool, id=id, time=time)
        self._show(id, replace(asked, agent=agent.key, name=agent.name, source=agent.source))
        way = self.attach(id, Through.WORKER, content)
        try:
            yield way
        finally:
            self.withdraw(id)
            self.detach(way)

    def list_far(self, request: Request, content: Content) -> None:
        """Lists or updates a remote host's request. It stays listed until `withdraw`."""
        self._far[request.id] = content
        self._show(request.id, request)

    def withdraw(self, id: str) -> None:
        """Close a request that `ask` or `list_far` opened, with no answer."""
        self._far.pop(id, None)
        self._close_ways(id)
        self._offered.discard(id)
        if id in self._board.requests:
            self._show(id, None)

    def attach(self, id: str, through: Through, content: Content) -> Way:
        """Make a listed request answerable, until `detach`.

        The way is closed from the start if the request is gone or answered, or at MAX_ANSWERABLE.
        """
        way, request = Way(id, through, content), self._board.requests.get(id)
        own = self._ways.keys() - self._far.keys()
        has_room = id in own or id in self._far or len(own) < MAX_ANSWERABLE
        if request and request.phase is not Phase.ANSWERED and has_room:
            self._ways[id] = sorted([*self._ways.get(id, ()), way], key=lambda w: w.through)
            self._offered.add(id)
            self._show(id, replace(request, answerable=True))
        else:
            way.closed.set()
        return way

    def detach(self, way: Way) -> None:
        """If `way` has an answer and its request is still listed, the answer counts as lost."""
        way.closed.set()
        request, ways = self._board.requests.get(way.id), self._ways.get(way.id, [])
        if way in ways:
            ways.remove(way)
            if request and not ways:
                del self._ways[way.id]
                self._show(way.id, replace(request, answerable=False))
        elif request and way.answer and (reopened := request.after(Move.ANSWER_LOST)):
            if not way.done.is_set():
                way.lost = way.lost or "it did not arrive"
            self._show(way.id, reopened)
        way.done.set()

    def refuse(self, way: Way, cause: str) -> None:
        """Records that the way's answer definitely had no effect, and deletes its decision."""
        way.lost = cause
        with suppress(StorageError), self._intake.change():
            self._db.execute("DELETE FROM decisions WHERE id = ?", (way.id,))

    def has_way(self, id: str, at_worst: Through = Through.KEYS) -> bool:
        return any(way.through <= at_worst for way in self._ways.get(id, ()))

    def was_offered(self, id: str) -> bool:
        """Whether the request has been answerable at any time since this hub started."""
        return id in self._offered

    def answer(self, id: str, answer: Answer) -> Way | None:
        """Records an answer. Returns the way that carries it, or None if `id` is not answerable.

        Raises StorageError if the answer cannot be recorded.
        """
        request = self._board.requests.get(id)
        answered = request.after(Move.ANSWER) if request and id in self._ways else None
        if answered is None:
            return None
        with self._intake.change() as change:
            row = (id, iso(change.now), answered.name, answered.source, answered.tool)
            added = self._db.execute(
                "REPLACE INTO decisions VALUES (?, ?, ?, ?, ?, ?, ?)",
                (*row, answer.verdict, answer.surface),
            )
            oldest_kept = (added.lastrowid or 0) - KEPT_DECISIONS
            self._db.execute("DELETE FROM decisions WHERE rowid <= ?", (oldest_kept,))
        way = self._ways[id][0]
        way.answer = answer
        self._close_ways(id)
        self._show(id, replace(answered, answerable=False))
        return way

    def decision(self, id: str) -> dict[str, str]:
        """Returns the verdict and surface, or {} unless petbridge carried the request's answer."""
        row = self._db.execute("SELECT verdict, surface FROM decisions WHERE id = ?", (id,))
        return dict(zip(("verdict", "surface"), row.fetchone() or (), strict=False))

    def approve(self, id: str, answer: Answer) -> Way | None:
        """As `answer`, for a surface that shows only permissions."""
        return self.answer(id, answer) if id in self._board.approvals else None

    def content(self, id: str) -> Content:
        """Returns what the request asks, for the operator alone. Empty if that is not known."""
        known = (way.content for way in self._ways.get(id, ()) if way.content != Content())
        return next(known, self._noted.get(id) or self._far.get(id, Content()))

    def note(self, id: str, content: Content) -> bool:
        """Remembers what a request asks. False if other content was noted first, or none can be."""
        request = self._board.requests.get(id)
        if request and id not in self._noted and len(self._noted) < MAX_ANSWERABLE:
            self._noted[id] = content
            self._show(id, request)
        return self._noted.get(id) == content

    def decided(self, count: int) -> list[Decided]:
        """The record of answers, newest first."""
        rows = self._db.execute("SELECT * FROM decisions ORDER BY rowid DESC LIMIT ?", (count,))
        return [Decided(*row) for row in rows]

    def follow(self, update: Update) -> None:
        """After a commit, closes the ways attached to each request that the commit closed."""
        for id, request in update.requests.items():
            if request is None:
                self._close_ways(id)
                self._offered.discard(id)
                self._noted.pop(id, None)

    def _close_ways(self, id: str) -> None:
        for way in self._ways.pop(id, ()):
            way.closed.set()

    def _show(self, id: str, request: Request | None) -> None:
        """Publish a change of a request that is not stored, and so needs no commit."""
        self._board.publish(Update(requests={id: request}))
