"""An agent's own files as witnesses: its transcript, and its status file if it keeps one."""

import functools
from pathlib import Path

from msgspec.structs import replace

from petbridge.connectors import registry
from petbridge.connectors.records import read_from, read_whole
from petbridge.core.hooks import Hook, Step
from petbridge.core.turns import ENDINGS
from petbridge.core.witnesses import BUSY, Heard, Reported, Witness
from petbridge.witness.roster import Record, Roster


class Files:
    def __init__(self, roster: Roster) -> None:
        self._roster = roster

    def folders(self) -> set[Path]:
        """Of the agents in mid-turn: a hook tells when one at rest begins again."""
        return {folder for record in self._roster.records.values() for folder in _folders(record)}

    def changed(self, folder: Path) -> None:
        for record in list(self._roster.records.values()):
            if folder in _folders(record):
                self.read(record.key)

    def read(self, key: str) -> None:
        roster = self._roster
        if (before := roster.records.get(key)) is None:
            return
        record = with_status(with_transcript(before, roster.now()), roster.now())
        if replace(record, offset=before.offset) == before:
            # Not worth a commit: after a restart the same lines say nothing again.
            roster.records[key] = record
        else:
            roster.save(record, "transcript")


def with_transcript(record: Record, now: float) -> Record:
    connector = registry.find(record.source)
    if not (connector and connector.transcript_tells_state):
        return record
    lines, offset = read_from(record.transcript, record.offset)
    for said in filter(None, map(connector.reduce_record, lines)):
        turn = said.turn or record.written_turn
        record = replace(record, usage=said.usage or record.usage, written_turn=turn)
        if _is_missed_ending(record, said):
            record = record.after(Heard(said, Witness.TRANSCRIPT), now)
    return replace(record, offset=offset)


def with_status(record: Record, now: float) -> Record:
    """The only word, outside a session, of Yes at a dialog or of Esc before the model is called."""
    if (connector := registry.find(record.source)) is None:
        return record
    status, state = connector.status(read_whole(_status_file(record)))
    said = record.case.report
    if not status or status == (said.evidence if said else None):
        return record
    return record.after(Reported(state, status, Witness.STATUS), now) if state or said else record


def _status_file(record: Record) -> str:
    """None in a session, where the terminal says the same sooner."""
    connector, process = registry.find(record.source), record.origin.process
    if record.origin.session or not (connector and process and record.transcript):
        return ""
    return connector.status_file(record.transcript, process.pid)


def _folders(record: Record) -> list[Path]:
    connector = registry.find(record.source) if record.case.state in BUSY else None
    if not (connector and connector.transcript_tells_state):
        return []
    return [_folder_of(file) for file in (record.transcript, _status_file(record)) if file]


@functools.lru_cache(maxsize=1024)
def _folder_of(file: str) -> Path:
    """Cached, since every busy agent's is looked up at every change."""
    return Path(file).parent


def _is_missed_ending(record: Record, said: Hook) -> bool:
    case = record.case
    reports = case.report is not None and case.report.witness is Witness.REPORT
    # Claude Code's last reply comes before its Stop hooks, which may yet continue the turn.
    final = said.step in ENDINGS and (said.step is not Step.STOP or bool(said.turn))
    # Its replies name no turn, and may reach the file after the next has begun.
    late = record.written_turn in case.turn.past
    return final and not (reports or late) and case.turn.state in BUSY
