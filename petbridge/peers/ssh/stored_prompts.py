"""Migrates format 7, in which each prompt for a far host was a JSON file and not a Turn."""

from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from ding.files import write_atomically
from petbridge.core.turns import Origin, Stage, Turn
from petbridge.flow.context import Context


class _Stored(Struct, kw_only=True):
    id: str
    at: float
    name: str
    conversation: str
    text: str
    tried: bool = False
    refusal: str = ""


def migrate(context: Context, host_folder: Path, host: str) -> None:
    stored = {}
    for file in host_folder.glob("prompts/*.json"):
        with suppress(ValueError):
            stored[file] = msgspec.json.decode(file.read_bytes(), type=_Stored)
    for file, old in sorted(stored.items(), key=lambda each: each[1].at):
        write_atomically(file.with_suffix(""), old.text.encode(), durable=True)
        turn = Turn(
            id=old.id,
            host=host,
            agent="",
            name=old.name,
            conversation=old.conversation,
            origin=Origin.PROMPT,
            at=old.at,
            stage=Stage.SENT if old.tried else Stage.QUEUED,
            cause=old.refusal,
        )
        context.turns.save(turn)
    if stored:
        # The queue deletes the JSON files next, so their turns must be on the disk by then.
        context.db.execute("PRAGMA wal_checkpoint(FULL)")
