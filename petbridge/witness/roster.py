"""The agents that have witnesses: what is kept of each, and publishing it."""

import sqlite3
from collections import deque
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from petbridge.core import causes
from petbridge.core.agents import HOOK_REPLIES, KEYS, Agent, Mail, State, Usage
from petbridge.core.requests import Move, Request, identify
from petbridge.core.statuses import SILENCE
from petbridge.core.times import iso
from petbridge.core.updates import Update
from petbridge.core.witnesses import BUSY, Case, Heard, Testimony, weigh
from petbridge.flow.board import Board
from petbridge.flow.change import Change
from petbridge.flow.intake import Intake
from petbridge.flow.signals import Signal
from petbridge.store.database import StorageError
from petbridge.witness.arrival import Origin

# Beyond this, the longest silent of those outside a session leaves the listings.
MAX_AGENTS = 500
# Beyond this many changes that cannot be committed, only each agent's latest is kept.
MAX_PENDING = 5000


class Record(Struct, frozen=True, kw_only=True, omit_defaults=True):
    key: str
    name: str
    source: str
    # When it was first heard of, and last.
    first: float
    seen: float
    case: Case = Case()
    # The case's requests, each with its id and time.
    requests: tuple[Request, ...] = ()
    origin: Origin = Origin()
    session_id: str = ""
    workspace: str = ""
    tool: str = ""
    # The last tool of its latest turn, and why that turn failed, if that is known.
    last_tool: str = ""
    cause: str = ""
    usage: Usage | None = None
    mail: Mail | None = None
    # The channel that its next notice would go by. None if it has none, or until that is chosen.
    channel: str | None = None
    # Its session is run with `--channel keys`.
    keys_only: bool = False
    # Its transcript, how much of that has been read, and the last turn that it named.
    transcript: str = ""
    offset: int = 0
    written_turn: str = ""
    # Of the latest hooks, so that one which also comes by the spool counts once.
    marks: tuple[int, ...] = ()
    # What its session last said: which report, and which view.
    reported: int = 0
    view: str = ""

    def after(self, testimony: Testimony, at: float) -> "Record":
        record = self.with_case(weigh(self.case, testimony, at), at)
        if record.case.state in BUSY and self.case.state not in BUSY:
            record = replace(record, last_tool="", cause="")
        if not isinstance(testimony, Heard):
            return record
        hook = testimony.hook
        return replace(
            record, last_tool=hook.tool or record.last_tool, cause=hook.cause or record.cause
        )

    def with_case(self, case: Case, at: float) -> "Record":
        requests: tuple[Request, ...] = ()
        if case.requests:
            moved, seed = case.moment != self.case.moment, f"{self.key} {self.first} {case.order}"
            requests = identify(case.requests, self.requests, moved=moved, seed=seed, time=iso(at))
        return replace(self, case=case, requests=requests, seen=max(self.seen, at))

    @property
    def inbox(self) -> str:
        """What its session or ST_AGENT names, else its own name. Empty on another machine."""
        return "" if self.origin.machine else self.origin.inbox or self.name

    @property
    def has_own_channel(self) -> bool:
        return self.channel not in (None, KEYS, HOOK_REPLIES)

    @property
    def expires(self) -> bool:
        """Whether it leaves after a long silence, since no process's end will tell of it."""
        origin = self.origin
        watched = origin.session or (origin.process and not origin.shared)
        return bool(self.case.exit) or not watched

    def listed_requests(self) -> list[Request]:
        asker = {"agent": self.key, "name": self.name, "source": self.source}
        return [replace(request, **asker) for request in self.requests]

    def as_agent(self) -> Agent:
        case, origin = self.case, self.origin
        asked = self.requests[-1] if self.requests and case.state is State.WAITING else None
        tools = {State.WORKING: self.tool, State.ERROR: self.last_tool}
        message = ""
        if case.exit:
            message = f"{self.name} died in the middle of a turn: {case.exit.evidence}"
        elif case.state is State.ERROR:
            message = f"{self.name} {self.cause or causes.UNKNOWN}"
        elif asked:
            message = asked.summary(self.name)
        elif self.tool and case.state is State.WORKING:
            message = f"{self.name} uses {self.tool}"
        return Agent(
            key=self.key,
            host=origin.machine,
            name=self.name,
            source=self.source,
            session_id=self.session_id,
            session=origin.session or None,
            workspace=self.workspace,
            state=case.state,
            moment=f"{self.first:.3f}-{case.moment}",
            message=message,
            tool=asked.tool if asked else tools.get(case.state, ""),
            seen=iso(self.seen),
            expires=iso(self.seen + SILENCE) if self.expires else None,
            usage=self.usage,
            mail=self.mail,
            channel=self.channel,
        )


class _Pending(NamedTuple):
    key: str
    # None if the agent has left.
    record: Record | None
    cause: str
    status: str
    at: float


class Roster:
    """`records` is the truth, and the board follows it. While nothing can be committed, as on a
    full disk, the changes wait here in order.
    """

    def __init__(self, db: sqlite3.Connection, board: Board, intake: Intake) -> None:
        # By key. They are the board's `session:` and `hook:` agents.
        self.records: dict[str, Record] = {}
        self.changed = Signal()
        self._db, self._intake = db, intake
        self._pending: deque[_Pending] = deque()
        for key, body in db.execute("SELECT key, body FROM witnesses"):
            with suppress(msgspec.DecodeError):
                self.records[key] = msgspec.json.decode(body, type=Record)
        self._list_requests_again(board)

    @property
    def is_behind(self) -> bool:
        return bool(self._pending)

    def now(self) -> float:
        return self._intake.clock()

    def in_conversation(self, source: str, conversation: str) -> Record | None:
        """The running agent on this machine whose main conversation that is."""
        for record in self.records.values() if conversation else ():
            is_here = not (record.case.exit or record.origin.machine)
            if record.session_id == conversation and record.source == source and is_here:
                return record
        return None

    def amend(self, key: str, **fields: Any) -> None:
        """Change what is kept of an agent, where that says nothing of its state."""
        if record := self.records.get(key):
            self.save(replace(record, **fields), "")

    def testify(self, key: str, testimony: Testimony, cause: str) -> None:
        if record := self.records.get(key):
            self.save(record.after(testimony, self.now()), cause)

    def save(self, record: Record, cause: str, status: str = "", at: float | None = None) -> None:
        """`cause` and `status` are for the feed, as in `Change.observe`. `at` dates the change."""
        if record.case.gone:
            return self.remove(record.key, cause, at)
        if record == self.records.get(record.key):
            return None
        if record.key not in self.records and len(self.records) >= MAX_AGENTS:
            outside = (other for other in self.records.values() if not other.origin.session)
            if oldest := min(outside, key=lambda other: other.seen, default=None):
                self.remove(oldest.key)
        self.records[record.key] = record
        return self._add(_Pending(record.key, record, cause, status, at or self.now()))

    def remove(self, key: str, cause: str = "", at: float | None = None) -> None:
        self.records.pop(key, None)
        self._add(_Pending(key, None, cause, "", at or self.now()))

    def commit(self) -> bool:
        """Commit the changes that wait. False if some still do."""
        while self._pending:
            pending = self._pending.popleft()
            try:
                with self._intake.change(pending.at) as change:
                    self._write(pending, change)
            except StorageError:
                self._pending.appendleft(pending)
                return False
            self.changed.fire()
        return True

    def _add(self, pending: _Pending) -> None:
        self._pending.append(pending)
        if len(self._pending) > MAX_PENDING:
            latest = {change.key: change for change in self._pending}
            self._pending = deque(latest.values(), MAX_PENDING + 1)
        if not self.commit():
            self.changed.fire()

    def _write(self, pending: _Pending, change: Change) -> None:
        key, record, cause, status, _ = pending
        if record is None:
            change.remove(key, cause)
            self._db.execute("DELETE FROM witnesses WHERE key = ?", (key,))
            return
        requests = record.listed_requests()
        change.observe(record.as_agent(), cause, status, quiet=record.case.quiet, requests=requests)
        row = (key, msgspec.json.encode(record))
        self._db.execute("INSERT OR REPLACE INTO witnesses VALUES (?, ?)", row)

    def _list_requests_again(self, board: Board) -> None:
        """After a restart. Their notifications were raised before it, and no hook is held now."""
        update = Update()
        for key, stored in self.records.items():
            record = stored.with_case(replace(stored.case, held=()), stored.seen)
            self.records[key] = record
            move = Move.AGENT_WAITS if record.case.state is State.WAITING else Move.AGENT_WORKS
            update.requests |= {asked.id: asked.after(move) for asked in record.listed_requests()}
        board.publish(update)
