"""Keeping each agent's Run records, so that it can be read and resumed after it has ended."""

import sqlite3
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil
from msgspec.structs import replace

from ding.session import folder
from petbridge.agents.launches import last_mode, with_launch
from petbridge.agents.run import Ending, Run
from petbridge.connectors import registry
from petbridge.core.agents import State
from petbridge.core.updates import Update
from petbridge.store.database import StorageError, transaction
from petbridge.witness.arrival import Origin
from petbridge.witness.record import AgentRecord
from petbridge.witness.roster import Roster

KEEP_SECONDS = 90 * 86400
# An ended run is also deleted after this many later writes to the table. Each run makes a few.
KEEP_WRITES = 10_000


class Runs:
    def __init__(self, db: sqlite3.Connection, home: Path, roster: Roster) -> None:
        self._db, self._home, self._roster = db, home, roster
        # By the agent's key.
        self._open = {run.key: run for run in self._select("WHERE ended IS NULL")}
        for run in list(self._open.values()):
            if run.account is None and not self.ending_of(run):
                self._save(with_launch(home, run))
        for key in {*self._open, *roster.records}:
            self._follow(key)

    def follow(self, update: Update) -> None:
        """Called after each commit, so that even an agent that lasts a moment is remembered."""
        for key in update.agents:
            self._follow(key)

    def of(self, record: AgentRecord) -> Run | None:
        return self._open.get(record.key) or self.find(record.name, record.session_id)

    def of_agent(self, id: str) -> Run | None:
        """Returns the agent's latest run, or None."""
        found = self._select("WHERE agent = ? ORDER BY first DESC, rowid DESC LIMIT 1", id)
        return found[0] if found else None

    def called(self, name: str) -> list[Run]:
        return self._select("WHERE name = ?", name)

    def forget(self, name: str, since: float = 0) -> None:
        """Delete the runs of this name that began since then, after its launch has failed."""
        with transaction(self._db):
            self._db.execute("DELETE FROM runs WHERE name = ? AND first >= ?", (name, since))

    def in_conversation(self, start_of_id: str) -> Run | None:
        where = "WHERE conversation >= ?1 AND conversation < ?1 || '~' ORDER BY first DESC LIMIT 1"
        return next(iter(self._select(where, start_of_id)), None)

    def find(self, name: str, conversation: str) -> Run | None:
        found = self._select("WHERE name = ? AND conversation = ?", name, conversation)
        return found[0] if found else None

    def latest(self, name: str) -> Run | None:
        found = self._select("WHERE name = ? ORDER BY first DESC, rowid DESC LIMIT 1", name)
        return found[0] if found else None

    def since(self, time: float) -> list[Run]:
        """Returns the runs that were still running at or after `time`, oldest first."""
        return self._select("WHERE ended IS NULL OR ended >= ? ORDER BY first, rowid", time)

    def resumable(self) -> list[Run]:
        """Returns each name's last run if it has ended, newest first, with `ending` filled in."""
        latest = {run.name: run for run in self.since(0)}.values()
        # A conversation that was resumed under another name is listed only once.
        moved = {run.conversation: run for run in latest}
        runs = (run for run in latest if not run.conversation or moved[run.conversation] is run)
        over = (replace(run, ending=self.ending_of(run)) for run in runs if run.resume_command())
        return sorted((run for run in over if run.ending), key=lambda run: -run.first)

    def names_to_resume(self) -> set[str]:
        """Returns the names of the agents that did not quit by themselves.

        The query searches the stored JSON, since decoding every run would be slow.
        """
        query = "SELECT name FROM runs WHERE ended IS NULL OR instr(body, CAST(? AS BLOB)) = 0"
        return {name for (name,) in self._db.execute(query, ('"ending":"quit"',))}

    def ending_of(self, run: Run) -> Ending | None:
        """Returns how the run ended, or None while it is running.

        This asks the operating system, since the hub may have only just started.
        """
        if run.ending and run.ended:
            return run.ending
        origin = run.origin
        if run.is_session:
            ending = _ending_of_session(self._home, origin, had_turn=run.had_turn)
        elif run.ended or (origin.process and not origin.process.is_running()):
            # If the hub saw the agent exit, a later reboot is not what ended it.
            ending = "lost" if not run.ended and psutil.boot_time() > run.first else "quit"
        else:
            ending = None
        return ending and (run.ending or ending)

    def mark_stopped(self, run: Run) -> None:
        self._save(replace(run, ending="stopped"))

    def put_back(self, run: Run) -> None:
        """Restore an ended run, if a launch that failed has replaced it."""
        if self.find(run.name, run.conversation):
            self._save(replace(run, ended=run.ended or self._roster.now()))

    def rename(self, runs: list[Run], name: str, agent: str = "") -> None:
        """Rename runs that have ended.

        An inbox that is named after a run follows the new name. If another agent takes over the
        runs' agent id, pass a new id for them as `agent`.
        """
        with transaction(self._db):
            for run in runs:
                origin = replace(run.origin, inbox="") if run.has_inbox_of_its_name else run.origin
                new = replace(run, name=name, origin=origin, agent=agent or run.agent)
                self._db.execute(
                    "UPDATE runs SET (name, agent, body) = (?, ?, ?) "
                    "WHERE name = ? AND conversation = ?",
                    (name, new.agent, msgspec.json.encode(new), run.name, run.conversation),
                )

    def _follow(self, key: str) -> None:
        old, record = self._open.get(key), self._roster.records.get(key)
        if record and (record.origin.machine or not registry.find(record.source)):
            record = None
        if old and (record is None or record.case.exit or not _is_same_agent(old, record)):
            crashed = record and record.case.exit and not old.is_session
            ending = old.ending or ("lost" if crashed else self.ending_of(old))
            self._end(old, ending)
            old = None
        if record is None or record.case.exit:
            return
        new = _updated(old or self._begin(record), record)
        if not new.program and (old is None or old.origin != new.origin):
            new = with_launch(self._home, new)
        if old and (old.name, old.conversation) != (new.name, new.conversation):
            self._leave(old)
        if new != old:
            self._save(new)

    def _begin(self, record: AgentRecord) -> Run:
        run = Run(
            key=record.key,
            agent=record.id,
            name=record.name,
            source=record.source,
            first=record.first,
            origin=record.origin,
        )
        run = with_launch(self._home, run)
        # Some vendors do not name a resumed conversation until its next turn.
        earlier = self.find(run.name, record.session_id) if record.session_id else None
        earlier = earlier or self.latest(run.name)
        if earlier and earlier.conversation in filter(None, (record.session_id, *run.arguments)):
            # Keep the earlier mode too, in case the session ends before its screen shows one.
            kept = ("conversation", "transcript", "had_turn", *["mode"] * run.is_session)
            run = replace(run, **{name: getattr(earlier, name) for name in kept})
            # If the process has exited, its environment is gone, so use the earlier account.
            return replace(run, account=run.account or earlier.account)
        return run

    def _leave(self, old: Run) -> None:
        """End a run whose agent has changed conversation or name. An empty run is deleted."""
        if old.had_turn and old.conversation:
            return self._end(old, "quit")
        with suppress(StorageError), transaction(self._db):
            query = "DELETE FROM runs WHERE name = ? AND conversation = ?"
            self._db.execute(query, (old.name, old.conversation))
        return None

    def _end(self, run: Run, ending: Ending | None) -> None:
        mode = last_mode(self._home, run)
        self._save(replace(run, ended=self._roster.now(), ending=ending, mode=mode))

    def _save(self, run: Run) -> None:
        """Ignores a full disk, which must not fail the database commit that led here.

        The run's next change saves it again. If it has ended, the next hub does.
        """
        if not run.ended:
            self._open[run.key] = run
        elif (current := self._open.get(run.key)) and current.first == run.first:
            del self._open[run.key]
        row = (
            run.name,
            run.conversation,
            run.first,
            run.ended,
            msgspec.json.encode(run),
            run.agent,
        )
        with suppress(StorageError), transaction(self._db):
            newest = self._db.execute("REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?)", row).lastrowid
            if run.ended:
                self._db.execute("DELETE FROM runs WHERE ended < ?", (run.ended - KEEP_SECONDS,))
                query = "DELETE FROM runs WHERE rowid < ? - ? AND +ended"
                self._db.execute(query, (newest, KEEP_WRITES))

    def _select(self, clause: str, *values: object) -> list[Run]:
        rows = self._db.execute(f"SELECT body FROM runs {clause}", values)
        return [msgspec.json.decode(body, type=Run) for (body,) in rows]


def _is_same_agent(run: Run, record: AgentRecord) -> bool:
    return (run.first, run.source) == (record.first, record.source)


def _updated(run: Run, record: AgentRecord) -> Run:
    if run.conversation and record.session_id not in ("", run.conversation):
        run = replace(run, transcript="", had_turn=False)
    return replace(
        run,
        agent=record.id,
        name=record.name,
        origin=record.origin,
        conversation=record.session_id or run.conversation,
        transcript=record.transcript or run.transcript,
        had_turn=run.had_turn or _has_worked(record),
        cwd=run.cwd or record.workspace,
    )


def _has_worked(record: AgentRecord) -> bool:
    by_its_screen = record.view == "working" and record.source in registry.described()
    return by_its_screen or record.case.turn.phase not in (None, State.IDLE)


def _ending_of_session(home: Path, origin: Origin, *, had_turn: bool) -> Ending | None:
    kept = folder.read_record(home, origin.session)
    if kept is None or kept.info.pid != origin.session_pid:
        return "quit"
    if (exit := kept.info.exit) is None:
        return None if folder.is_locked(home, origin.session) else "lost"
    # An error exit before any turn is no crash: an agent exits so if folder trust is declined.
    if exit.shut_down or (exit.crashed and (had_turn or exit.signal is not None)):
        return "lost"
    return "stopped" if exit.killed else "quit"
