"""The agents that have witnesses: what is kept of each, and publishing it."""

from contextlib import suppress

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from petbridge.core.agents import Agent, Mail, State, Usage
from petbridge.core.statuses import SILENCE
from petbridge.core.times import iso
from petbridge.core.updates import Update
from petbridge.core.witnesses import Case, Testimony, weigh
from petbridge.flow.context import Context
from petbridge.flow.signals import Signal
from petbridge.witness.origin import Origin

# Beyond this, the longest silent of those outside a session leaves the listings.
MAX_AGENTS = 500


class Record(Struct, frozen=True, kw_only=True, omit_defaults=True):
    key: str
    name: str
    source: str
    # When it was first heard of, and last.
    first: float
    seen: float
    case: Case = Case()
    origin: Origin = Origin()
    session_id: str = ""
    workspace: str = ""
    tool: str = ""
    usage: Usage | None = None
    mail: Mail | None = None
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
        return replace(self, case=weigh(self.case, testimony, at), seen=max(self.seen, at))

    def as_agent(self) -> Agent:
        case, origin = self.case, self.origin
        asked = case.turn.asks[-1] if case.turn.asks and case.state is State.WAITING else None
        watched = origin.session or (origin.process and not origin.shared)
        message = ""
        if case.exit:
            message = f"{self.name} died in the middle of a turn: {case.exit.evidence}"
        elif asked and (asked.question or asked.tool):
            wish = "has a question" if asked.question else f"asks to use {asked.tool}"
            message = f"{self.name} {wish}"
        elif self.tool and case.state is State.WORKING:
            message = f"{self.name} uses {self.tool}"
        return Agent(
            key=self.key,
            name=self.name,
            source=self.source,
            session_id=self.session_id,
            session=origin.session or None,
            workspace=self.workspace,
            state=case.state,
            moment=f"{self.first:.3f}-{case.moment}",
            message=message,
            tool=asked.tool if asked else self.tool if case.state is State.WORKING else "",
            seen=iso(self.seen),
            expires=None if watched and not case.exit else iso(self.seen + SILENCE),
            usage=self.usage,
            mail=self.mail,
        )


class Roster:
    def __init__(self, context: Context) -> None:
        self.context = context
        # By key. They are the board's `session:` and `hook:` agents.
        self.records: dict[str, Record] = {}
        self.changed = Signal()
        for key, body in context.db.execute("SELECT key, body FROM witnesses"):
            with suppress(msgspec.DecodeError):
                self.records[key] = msgspec.json.decode(body, type=Record)
        context.intake.before_commit.append(self._delete_rows)
        context.intake.after_commit.append(self._forget)

    def now(self) -> float:
        return self.context.intake.clock()

    def testify(self, key: str, testimony: Testimony, cause: str) -> None:
        if record := self.records.get(key):
            self.save(record.after(testimony, self.now()), cause)

    def save(self, record: Record, cause: str, status: str = "") -> None:
        """`cause` and `status` are for the feed, as in `Change.observe`."""
        if record.case.gone:
            return self.remove(record.key, cause)
        if record == self.records.get(record.key):
            return None
        with self.context.intake.change() as change:
            change.observe(record.as_agent(), cause, status, quiet=record.case.quiet)
            row = (record.key, msgspec.json.encode(record))
            self.context.db.execute("INSERT OR REPLACE INTO witnesses VALUES (?, ?)", row)
            if record.key not in self.records and len(self.records) >= MAX_AGENTS:
                outside = (other for other in self.records.values() if not other.origin.session)
                if oldest := min(outside, key=lambda other: other.seen, default=None):
                    change.remove(oldest.key)
        self.records[record.key] = record
        return self.changed.fire()

    def remove(self, key: str, cause: str = "") -> None:
        with self.context.intake.change() as change:
            change.remove(key, cause)

    # An agent also leaves by expiring, so its record follows the board.

    def _left(self, update: Update) -> list[str]:
        return [key for key, agent in update.agents.items() if not agent and key in self.records]

    def _delete_rows(self, update: Update) -> None:
        for key in self._left(update):
            self.context.db.execute("DELETE FROM witnesses WHERE key = ?", (key,))

    def _forget(self, update: Update) -> None:
        for key in self._left(update):
            del self.records[key]
            self.changed.fire()
