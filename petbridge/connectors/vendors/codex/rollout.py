"""Finding a conversation's rollout, and what its path and two ends say. All but `home_of` block."""

import re
from pathlib import Path

from petbridge.connectors.payload import MAX_PATH, Payload, at, text
from petbridge.connectors.records import read_backwards, read_head, size_of
from petbridge.connectors.vendors.codex import progress
from petbridge.core.hooks import Step

# Bytes. The first record holds the model's instructions.
_HEAD, _TAIL = 2**20, 2**20


def find(codex_home: Path, conversation: str) -> str:
    """The path of its newest rollout that has anything in it, or an empty string."""
    if not re.fullmatch(r"[\w-]+", conversation, re.ASCII):
        return ""
    found = codex_home.glob(f"sessions/*/*/*/rollout-*-{conversation}.jsonl")
    return max(filter(size_of, map(str, found)), default="")


def home_of(rollout: str) -> Path | None:
    """Codex's folder, given CODEX_HOME/sessions/YYYY/MM/DD/FILE."""
    parents = Path(rollout).parents
    return parents[4] if len(parents) > 4 and parents[3].name == "sessions" else None


def folder_of(rollout: str) -> str:
    return text(at(_first(rollout), "cwd"), MAX_PATH)


def main_conversation_of(rollout: str) -> str:
    """Empty unless this is a `/side` chat's."""
    first = _first(rollout)
    is_side_chat = at(first, "thread_source") == "tui_side_chat"
    return text(at(first, "forked_from_id")) if is_side_chat else ""


def was_interrupted(rollout: str) -> bool:
    """Whether its last turn was."""
    for record in read_backwards(rollout, _TAIL, b"event_msg"):
        if (hook := progress.reduce_record(record)) and hook.step is not Step.NOTHING:
            return hook.step is Step.INTERRUPT
    return False


def _first(rollout: str) -> Payload | None:
    record: Payload = next(read_head(rollout, _HEAD), {})
    return record.get("payload")
