"""An agent's own files as witnesses: its transcript, and its status file if it keeps one."""

import functools
from collections.abc import Awaitable, Callable
from pathlib import Path

import trio
from msgspec.structs import replace

from ding.watch import Watcher
from petbridge.connectors import registry
from petbridge.connectors.records import read_from, read_whole, size_of
from petbridge.core.hook_turns import ENDINGS
from petbridge.core.hooks import Hook, Step
from petbridge.core.witnesses import BUSY, Heard, Reported, Witness
from petbridge.flow.signals import Signal
from petbridge.witness.record import AgentRecord
from petbridge.witness.roster import Roster

# An agent appends several lines for each tool call. A pause between reads takes them in one.
REST_SECONDS = 0.1


class Files:
    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        # The keys of the agents whose files are to be read.
        self._due: set[str] = set()
        self._became_due = Signal()

    def read_soon(self, key: str) -> None:
        self._due.add(key)
        self._became_due.fire()

    async def run(self, catch_up: Callable[[], Awaitable[None]]) -> None:
        watcher = Watcher(self._changed, open_files=True)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(watcher.run)
            nursery.start_soon(self._keep_watching, watcher)
            async for _ in self._became_due:
                await catch_up()
                for key in list(self._due):
                    self._due.discard(key)
                    await self.read(key)
                await trio.sleep(REST_SECONDS)

    async def read(self, key: str) -> None:
        roster = self._roster
        if (start := roster.records.get(key)) is None:
            return
        news: list[Hook] = []
        offset = start.offset
        if _tells_state(start) and size_of(start.transcript) not in (0, offset):
            news, offset = await trio.to_thread.run_sync(_read_transcript, start)
        before = roster.records.get(key)
        if not before or (before.transcript, before.offset) != (start.transcript, start.offset):
            return  # A hook began another turn meanwhile, and has requested another read.
        record = with_status(_with_news(before, news, roster.now()), roster.now())
        if record == before:
            # Only the offset moved. No commit: reading those lines again is harmless.
            roster.records[key] = replace(record, offset=offset)
        else:
            roster.save(replace(record, offset=offset), "transcript")

    async def _keep_watching(self, watcher: Watcher) -> None:
        """Watches only the files of agents in mid-turn. A hook reports when an idle one starts."""
        watched: set[Path] = set()
        async for _ in self._roster.changed:
            folders = {f for record in self._roster.records.values() for f in _folders(record)}
            if folders != watched:
                watched = folders
                watcher.watch(folders)

    def _changed(self, folder: Path) -> None:
        for record in self._roster.records.values():
            if folder in _folders(record):
                self.read_soon(record.key)


def _tells_state(record: AgentRecord) -> bool:
    # This runs for every busy agent at every change, and finding an unknown source reads the disk.
    connector = registry.find(record.source) if record.transcript else None
    return bool(connector and connector.transcript_tells_state)


def _read_transcript(record: AgentRecord) -> tuple[list[Hook], int]:
    connector = registry.find(record.source)
    assert connector
    lines, offset = read_from(record.transcript, record.offset)
    return list(filter(None, map(connector.reduce_record, lines))), offset


def _with_news(record: AgentRecord, news: list[Hook], now: float) -> AgentRecord:
    for said in news:
        turn = said.turn or record.written_turn
        record = replace(record, usage=said.usage or record.usage, written_turn=turn)
        if _is_missed_ending(record, said):
            record = record.after(Heard(said, Witness.TRANSCRIPT), now)
    return record


def with_status(record: AgentRecord, now: float) -> AgentRecord:
    """Adds the status file's state. Outside a session, nothing else shows a Yes or an early Esc."""
    if (connector := registry.find(record.source)) is None:
        return record
    status, state = connector.status(read_whole(_status_file(record)))
    said = record.case.report
    if not status or status == (said.evidence if said else None):
        return record
    return record.after(Reported(state, status, Witness.STATUS), now) if state or said else record


def _status_file(record: AgentRecord) -> str:
    """Returns the status file's path. Empty in a session, whose terminal says the same sooner."""
    connector, process = registry.find(record.source), record.origin.process
    if record.origin.session or not (connector and process and record.transcript):
        return ""
    return connector.status_file(record.transcript, process.pid)


def _folders(record: AgentRecord) -> list[Path]:
    if record.case.state not in BUSY or not _tells_state(record):
        return []
    return [_folder_of(file) for file in (record.transcript, _status_file(record)) if file]


@functools.lru_cache(maxsize=1024)
def _folder_of(file: str) -> Path:
    """Cached, since every busy agent's folders are looked up at every change."""
    return Path(file).parent


def _is_missed_ending(record: AgentRecord, said: Hook) -> bool:
    case = record.case
    reports = case.report is not None and case.report.witness is Witness.REPORT
    # Claude Code's last reply comes before its Stop hooks, which may yet continue the turn.
    final = said.step in ENDINGS and (said.step is not Step.STOP or bool(said.turn))
    # Claude Code's replies have no turn id, and may reach the file after the next turn has begun.
    late = record.written_turn in case.turn.past
    return final and not (reports or late) and case.turn.state in BUSY
