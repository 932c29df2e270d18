"""Following agents that have no hooks, by what they append to their transcripts."""

import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from ding.files import write_atomically
from ding.paths import private_folder, state_home
from petbridge.compat import indirect
from petbridge.connectors import records, registry
from petbridge.connectors.connector import Connector
from petbridge.connectors.payload import at, parse
from petbridge.connectors.vendors import codex
from petbridge.core.hooks import Hook, Step
from petbridge.settings import variables

_STATUSES = {
    **dict.fromkeys((Step.PROMPT, Step.TOOL, Step.TOOL_END), "running"),
    Step.STOP: "completed",
    Step.FAILURE: "error",
    Step.INTERRUPT: "idle",
}
_PHRASES = {
    "running": "is working",
    "completed": "finished",
    "error": "stopped with an error",
    "idle": "was interrupted",
}

Report = Callable[[dict[str, Any]], object]


class TranscriptFolder(NamedTuple):
    """Where one vendor keeps its transcripts."""

    connector: Connector
    # The vendor's name in codex-pet-bridge's sources, such as `claude` in `laptop-claude`.
    family: str
    folder: Path
    # How many levels of subfolders to search. Claude Code's subagent transcripts lie deeper.
    depth: int


class Cursor(Struct, omit_defaults=True):
    offset: int = 0
    # The status that was last reported for this file, and when.
    status: str = ""
    reported: float = 0


class Progress(Struct):
    version: int = 1
    # When this progress was last saved. An unknown file that is older is not reported as new.
    saved: float = 0
    files: dict[str, Cursor] = {}


def shelves() -> list[TranscriptFolder]:
    def shelf(name: str, family: str, below: str, depth: int, named: str = "") -> TranscriptFolder:
        connector = registry.find(name)
        assert connector
        folder = Path(os.path.expanduser(named)) if named else Path(connector.folder() or "", below)
        return TranscriptFolder(connector, family, folder.absolute(), depth)

    found = [shelf("codex", "codex", "sessions", 3, variables.text("CODEX_SESSIONS_DIR"))]
    if variables.text("PET_AGENT_SYNC_CLAUDE_PROCESS_SCAN") != "0":
        found.append(shelf("claude-code", "claude", "projects", 1))
    return found


class Follower:
    def __init__(self, report: Report) -> None:
        self.shelves = shelves()
        # The folders that the last `look` scanned.
        self.folders: set[Path] = set()
        self._report = report
        self._prefix = variables.text("PET_AGENT_SYNC_PREFIX", "local")
        self._recent = variables.number("PET_AGENT_SYNC_ACTIVE_WINDOW_MS", 45_000) / 1000
        self._refresh = variables.number("PET_AGENT_SYNC_REFRESH_MS", 90_000) / 1000
        self._file = state_home() / "sync.json"
        try:
            self._progress = msgspec.json.decode(self._file.read_bytes(), type=Progress)
        except (FileNotFoundError, ValueError, msgspec.DecodeError):
            self._progress = Progress()

    def look(self) -> None:
        """Report the latest state of each conversation that has changed since the last call."""
        now, before = time.time(), self._progress
        news_since = (before.saved or now) - self._recent
        self.folders, files = set(), {}
        listed = [
            (stat.st_mtime, stat.st_size, path, shelf)
            for shelf in self.shelves
            for path, stat in self._walk(shelf.folder, shelf.depth)
        ]
        for modified, size, path, shelf in sorted(listed):
            cursor = before.files.get(path) or Cursor(0 if modified >= news_since else size)
            files[path] = cursor if size == cursor.offset else self._read(shelf, path, cursor, now)
        if files != before.files or not before.saved:
            self._progress = Progress(saved=now, files=files)
            private_folder(self._file.parent)
            write_atomically(self._file, msgspec.json.encode(self._progress))

    def _walk(self, folder: Path, depth: int) -> Iterator[tuple[str, os.stat_result]]:
        try:
            entries = list(os.scandir(folder))
        except OSError:
            return
        self.folders.add(folder)
        for entry in entries:
            try:
                if entry.is_dir() and depth:
                    yield from self._walk(Path(entry.path), depth - 1)
                elif entry.name.endswith(".jsonl") and entry.path.isprintable():
                    yield entry.path, entry.stat()
            except OSError:  # Removed meanwhile.
                continue

    def _read(self, shelf: TranscriptFolder, path: str, cursor: Cursor, now: float) -> Cursor:
        lines, offset = records.read_from(path, cursor.offset)
        read = shelf.connector.reduce_record
        moves = [hook for hook in map(read, lines) if hook and hook.step in _STATUSES]
        unchanged = Cursor(offset, cursor.status, cursor.reported)
        if not moves:
            return unchanged
        last, status = moves[-1], _STATUSES[moves[-1].step]
        moved = any(_STATUSES[move.step] != cursor.status for move in moves)
        # Repeat "running" now and then, so that a XiaoZhi robot knows that work continues.
        stale = status == "running" and now - cursor.reported >= self._refresh
        about = last if last.session_id else _opening(path)
        if not ((moved or stale) and about):
            return unchanged
        session_id = about.session_id or Path(path).stem
        # Only Codex's records say which turn has ended.
        ends_turn = last.step in (Step.STOP, Step.FAILURE) and last.turn
        place = f"{session_id[:64]}:{offset}"
        event = {
            "id": indirect.ending_id(session_id, last) if ends_turn else place,
            "source": f"{self._prefix}-{shelf.family}",
            "type": indirect.FROM_TRANSCRIPT,
            "status": status,
            "message": f"{shelf.connector.title} {_PHRASES[status]}",
            "workspace": about.workspace,
            "sessionId": session_id,
        }
        self._report(event)
        return Cursor(offset, status, now)


def _opening(rollout: str) -> Hook | None:
    """Parse a Codex rollout's first record, which names its conversation. None for a subagent."""
    try:
        with open(rollout, "rb") as file:
            record = parse(file.readline(records.MAX_READ))
    except OSError:
        return None
    if at(record, "payload", "source", "subagent"):
        return None
    return codex.CONNECTOR.reduce_record(record) or Hook(source="codex", name="", step=Step.START)
