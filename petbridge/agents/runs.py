"""What is remembered of each agent, so that it can be read and resumed after it has ended.

A run is one conversation under one name. It holds ids, paths and flags, and never content.
"""

import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
import psutil
from msgspec import Struct
from msgspec.structs import replace

from ding.processes import UNREADABLE
from ding.profiles import program_name, program_part
from ding.session import folder
from ding.session.info import Channel
from petbridge.connectors import registry
from petbridge.connectors.history import History
from petbridge.core.agents import State
from petbridge.core.updates import Update
from petbridge.store.database import StorageError, transaction
from petbridge.witness.arrival import Origin
from petbridge.witness.roster import Record, Roster

KEEP_SECONDS = 90 * 86400
# A run that has ended is also forgotten after this many later writes, a few for each run.
KEEP_WRITES = 10_000

# `lost` is a crash or a reboot, `stopped` is `stop` or `pty kill`, and `quit` is any other end.
Ending = Literal["lost", "stopped", "quit"]


class Run(Struct, frozen=True, kw_only=True, omit_defaults=True):
    key: str
    name: str
    source: str
    # When the agent was first heard of, as in its record.
    first: float
    origin: Origin
    conversation: str = ""
    transcript: str = ""
    # Vendors save a conversation only once it has had a turn.
    had_turn: bool = False
    # How it was launched, less any prompt. `program` is empty if that is not known.
    program: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()
    cwd: str = ""
    profile: str | None = None
    channel: Channel = "auto"
    # Whether its session runs the agent itself, as opposed to a shell that started it.
    is_session: bool = False
    ended: float | None = None
    ending: Ending | None = None

    def history(self) -> History | None:
        connector = registry.find(self.source)
        return connector.history(self.conversation, self.transcript) if connector else None

    def resume_command(self) -> tuple[str, ...] | None:
        """None if it cannot be resumed. With no turn to return to, it is simply launched again."""
        connector = registry.find(self.source)
        line = connector.command_line() if connector else None
        if not (line and self.program):
            return None
        resuming = line.resuming(self.arguments, self.conversation if self.had_turn else "new")
        if resuming is None:
            return None
        return (*self.program, *(resuming if self.had_turn else self.arguments))


class Runs:
    def __init__(self, db: sqlite3.Connection, home: Path, roster: Roster) -> None:
        self._db, self._home, self._roster = db, home, roster
        # By the agent's key.
        self._open = {run.key: run for run in self._select("WHERE ended IS NULL")}
        for key in {*self._open, *roster.records}:
            self._follow(key)

    def follow(self, update: Update) -> None:
        """Called after each commit, so that even an agent that lasts a moment is remembered."""
        for key in update.agents:
            self._follow(key)

    def of(self, record: Record) -> Run | None:
        return self._open.get(record.key) or self.find(record.name, record.session_id)

    def find(self, name: str, conversation: str) -> Run | None:
        found = self._select("WHERE name = ? AND conversation = ?", name, conversation)
        return found[0] if found else None

    def latest(self, name: str) -> Run | None:
        found = self._select("WHERE name = ? ORDER BY first DESC, rowid DESC LIMIT 1", name)
        return found[0] if found else None

    def since(self, time: float) -> list[Run]:
        """Those that were still running at or after `time`, oldest first."""
        return self._select("WHERE ended IS NULL OR ended >= ? ORDER BY first, rowid", time)

    def resumable(self) -> list[Run]:
        """The last run of each name, where it is over. Newest first, each with its ending."""
        latest = {run.name: run for run in self.since(0)}.values()
        moved = {run.conversation: run for run in latest}
        runs = (run for run in latest if not run.conversation or moved[run.conversation] is run)
        over = (replace(run, ending=self.ending_of(run)) for run in runs if run.resume_command())
        return sorted((run for run in over if run.ending), key=lambda run: -run.first)

    def ending_of(self, run: Run) -> Ending | None:
        """None while it runs. It asks the system, since the hub may have only just started."""
        if run.ending and run.ended:
            return run.ending
        origin = run.origin
        if run.is_session:
            ending = _ending_of_session(self._home, origin)
        elif run.ended or (origin.process and not origin.process.is_running()):
            # Once the hub has seen it leave, a later reboot is not what ended it.
            ending = "lost" if not run.ended and psutil.boot_time() > run.first else "quit"
        else:
            ending = None
        return ending and (run.ending or ending)

    def mark_stopped(self, run: Run) -> None:
        self._save(replace(run, ending="stopped"))

    def _follow(self, key: str) -> None:
        old, record = self._open.get(key), self._roster.records.get(key)
        if record and (record.origin.machine or not registry.find(record.source)):
            record = None
        if old and (record is None or record.case.exit or not _is_same_agent(old, record)):
            crashed = record and record.case.exit and not old.is_session
            ending = old.ending or ("lost" if crashed else self.ending_of(old))
            self._save(replace(old, ended=self._roster.now(), ending=ending))
            old = None
        if record is None or record.case.exit:
            return
        new = _updated(old or self._begin(record), record)
        if not new.program and (old is None or old.origin != new.origin):
            new = _with_launch(self._home, new)
        if old and (old.name, old.conversation) != (new.name, new.conversation):
            self._leave(old)
        if new != old:
            self._save(new)

    def _begin(self, record: Record) -> Run:
        run = Run(
            key=record.key,
            name=record.name,
            source=record.source,
            first=record.first,
            origin=record.origin,
        )
        run = _with_launch(self._home, run)
        # Some vendors do not name a resumed conversation until its next turn.
        earlier = self.find(run.name, record.session_id) if record.session_id else None
        earlier = earlier or self.latest(run.name)
        if earlier and earlier.conversation in filter(None, (record.session_id, *run.arguments)):
            kept = ("conversation", "transcript", "had_turn")
            return replace(run, **{name: getattr(earlier, name) for name in kept})
        return run

    def _leave(self, old: Run) -> None:
        """Its agent has moved on to another conversation or name."""
        if old.had_turn and old.conversation:
            return self._save(replace(old, ended=self._roster.now(), ending="quit"))
        with suppress(StorageError), transaction(self._db):
            query = "DELETE FROM runs WHERE name = ? AND conversation = ?"
            self._db.execute(query, (old.name, old.conversation))
        return None

    def _save(self, run: Run) -> None:
        """A full disk must not fail the commit that is being followed. The next change retries."""
        if not run.ended:
            self._open[run.key] = run
        elif (current := self._open.get(run.key)) and current.first == run.first:
            del self._open[run.key]
        row = (run.name, run.conversation, run.first, run.ended, msgspec.json.encode(run))
        with suppress(StorageError), transaction(self._db):
            newest = self._db.execute("REPLACE INTO runs VALUES (?, ?, ?, ?, ?)", row).lastrowid
            if run.ended:
                self._db.execute(
                    "DELETE FROM runs WHERE ended < ? OR (ended AND rowid < ? - ?)",
                    (run.ended - KEEP_SECONDS, newest, KEEP_WRITES),
                )

    def _select(self, clause: str, *values: object) -> list[Run]:
        rows = self._db.execute(f"SELECT body FROM runs {clause}", values)
        return [msgspec.json.decode(body, type=Run) for (body,) in rows]


def _is_same_agent(run: Run, record: Record) -> bool:
    return (run.first, run.source) == (record.first, record.source)


def _updated(run: Run, record: Record) -> Run:
    if run.conversation and record.session_id not in ("", run.conversation):
        run = replace(run, transcript="", had_turn=False)
    return replace(
        run,
        name=record.name,
        origin=record.origin,
        conversation=record.session_id or run.conversation,
        transcript=record.transcript or run.transcript,
        had_turn=run.had_turn or _has_worked(record),
        cwd=run.cwd or record.workspace,
    )


def _has_worked(record: Record) -> bool:
    by_its_screen = record.view == "working" and record.source in registry.described()
    return by_its_screen or record.case.turn.phase not in (None, State.IDLE)


def _with_launch(home: Path, run: Run) -> Run:
    """From its session's record, or else from its process."""
    origin, connector = run.origin, registry.find(run.source)
    if not (connector and (line := connector.command_line())):
        return run
    with suppress(OSError):
        kept = folder.read_record(home, origin.session) if origin.session else None
        if kept and kept.info.pid == origin.session_pid:
            spec = kept.spec
            program = tuple(program_part(spec.command))
            if (
                program_name(program[-1]) in connector.programs
                or run.source in registry.described()
            ):
                return replace(
                    run,
                    program=program,
                    arguments=line.without_prompt(spec.command[len(program) :]),
                    cwd=spec.cwd,
                    profile=spec.profile,
                    channel=spec.channel,
                    is_session=True,
                )
    if origin.shared:
        return replace(run, program=connector.programs[:1])
    with suppress(*UNREADABLE):
        if origin.process and (found := registry.program_of(_command_line(origin.process.pid))):
            arguments = line.without_prompt(found.arguments)
            return replace(run, program=connector.programs[:1], arguments=arguments)
    return run


def _command_line(pid: int) -> list[str]:
    return [word.encode(errors="replace").decode() for word in psutil.Process(pid).cmdline()]


def _ending_of_session(home: Path, origin: Origin) -> Ending | None:
    kept = folder.read_record(home, origin.session)
    if kept is None or kept.info.pid != origin.session_pid:
        return "quit"
    if (exit := kept.info.exit) is None:
        return None if folder.is_locked(home, origin.session) else "lost"
    if exit.shut_down or exit.crashed:
        return "lost"
    return "stopped" if exit.killed else "quit"
