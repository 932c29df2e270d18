"""Counting the tokens that a delegator used while a task ran. This works only for Codex."""

from pathlib import Path

import trio

from petbridge.connectors.vendors.codex.tokens import tokens_used
from petbridge.connectors.workers.types import Tokens
from petbridge.tasks.inputs import Caller


async def tokens_so_far(caller: Caller) -> dict[str, int] | None:
    if not (caller.codex_home and caller.thread_id):
        return None
    return await trio.to_thread.run_sync(
        tokens_used, Path(caller.codex_home), caller.thread_id, abandon_on_cancel=True
    )


async def tokens_since(caller: Caller, start: dict[str, int] | None) -> Tokens | None:
    if start is None or (end := await tokens_so_far(caller)) is None:
        return None
    used = {name: end[name] - start[name] for name in end.keys() & start.keys()}
    return Tokens("attempt", **used) if used and min(used.values()) >= 0 else None
