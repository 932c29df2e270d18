"""Finding and reading a rollout, Codex's transcript file. Every function but `home_of` blocks."""

import re
from collections.abc import Iterator
from pathlib import Path

from petbridge.connectors.payload import MAX_PATH, Payload, at, text
from petbridge.connectors.records import read_backwards, read_head, size_of
from petbridge.connectors.vendors.codex import progress
from petbridge.core.hooks import Step

# Bytes. The first record holds the model's instructions.
_HEAD, _TAIL = 2**20, 2**20
_LONGEST_CHAIN = 100


def find(codex_home: Path, conversation: str, known: str = "") -> str:
    """The path of the conversation's newest non-empty rollout, or an empty string.

    A rewind moves a thread to a new file, `rollout-TIME-THREAD_NEWID.jsonl`. With a `known` earlier
    one, only that day and later ones are searched.
    """
    since = Path(known).parent if size_of(known) and home_of(known) == codex_home else codex_home
    forms = ("*-{}.jsonl", "*-{}_*.jsonl")
    found = (path for form in forms for path in _files(codex_home, conversation, form, since))
    return max(found, default=known if size_of(known) else "")


def records(rollout: str, limit: int) -> Iterator[Payload]:
    """Yields records newest first, continuing into earlier rollouts after a rewind or a fork."""
    home, end = home_of(rollout), None
    for _ in range(_LONGEST_CHAIN):
        yield from read_backwards(rollout, limit, end=end)
        limit -= size_of(rollout) if end is None else end
        base = at(_first(rollout), "history_base")
        if not (home and limit > 0 and isinstance(end := at(base, "end_byte_offset"), int)):
            return
        earlier = _files(home, text(at(base, "thread_id")), "*[-_]{}.jsonl", home)
        rollout = max((path for path in earlier if path != rollout), default="")


def _files(codex_home: Path, id: str, pattern: str, since: Path) -> Iterator[str]:
    if re.fullmatch(r"[\w-]+", id, re.ASCII):
        for day in codex_home.glob("sessions/*/*/*"):
            if day >= since:
                yield from filter(size_of, map(str, day.glob(f"rollout-{pattern.format(id)}")))


def home_of(rollout: str) -> Path | None:
    """Codex's folder, given CODEX_HOME/sessions/YYYY/MM/DD/FILE."""
    parents = Path(rollout).parents
    return parents[4] if len(parents) > 4 and parents[3].name == "sessions" else None


def folder_of(rollout: str) -> str:
    return text(at(_first(rollout), "cwd"), MAX_PATH)


def main_conversation_of(rollout: str) -> str:
    """The parent conversation's id if this is a `/side` chat's rollout, or else an empty string."""
    first = _first(rollout)
    is_side_chat = at(first, "thread_source") == "tui_side_chat"
    return text(at(first, "forked_from_id")) if is_side_chat else ""


def was_interrupted(rollout: str) -> bool:
    """Whether the rollout's last turn was interrupted."""
    for record in read_backwards(rollout, _TAIL, b"event_msg"):
        if (hook := progress.reduce_record(record)) and hook.step is not Step.NOTHING:
            return hook.step is Step.INTERRUPT
    return False


def _first(rollout: str) -> Payload | None:
    record: Payload = next(read_head(rollout, _HEAD), {})
    return record.get("payload")
