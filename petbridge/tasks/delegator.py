"""The tokens that a delegating Codex used while a task ran, from its rollout."""

import re
from pathlib import Path

import trio
from msgspec.structs import fields

from petbridge.connectors.payload import at
from petbridge.connectors.records import read_from
from petbridge.connectors.workers.driver import number
from petbridge.connectors.workers.types import Tokens
from petbridge.tasks.inputs import Caller

_KEYS = {
    field.name: field.name.replace("reasoning", "reasoning_output") for field in fields(Tokens)[1:]
}


async def tokens_so_far(caller: Caller) -> dict[str, int] | None:
    if not (caller.codex_home and re.fullmatch(r"[\w-]+", caller.thread_id, re.ASCII)):
        return None
    return await trio.to_thread.run_sync(_read, caller, abandon_on_cancel=True)


async def tokens_since(caller: Caller, start: dict[str, int] | None) -> Tokens | None:
    if start is None or (end := await tokens_so_far(caller)) is None:
        return None
    used = {name: end[name] - start[name] for name in end.keys() & start.keys()}
    return Tokens("attempt", **used) if used and min(used.values()) >= 0 else None


def _read(caller: Caller) -> dict[str, int] | None:
    pattern = f"sessions/*/*/*/rollout-*-{caller.thread_id}.jsonl"
    rollout = max(Path(caller.codex_home).glob(pattern), default=None)
    totals = None
    for record in read_from(str(rollout), 0)[0] if rollout else ():
        if record.get("type") == "session_meta":
            totals = dict.fromkeys(_KEYS.values(), 0)
        totals = at(record, "payload", "info", "total_token_usage") or totals
    counts = {name: number(at(totals, key)) for name, key in _KEYS.items()}
    return {name: count for name, count in counts.items() if count is not None} or None
