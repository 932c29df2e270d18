"""codex-pet-bridge's one tool, with which an agent that has no hooks says what it is doing."""

from typing import Annotated

import msgspec
import trio

from petbridge.mcp.server import Meta, tool

_STATUS = "working, near-complete, completed, needs-attention, error or idle"
# Events must arrive in the order of their calls.
_one_at_a_time = trio.CapacityLimiter(1)


class Emit(msgspec.Struct, rename="camel"):
    message: Annotated[str, msgspec.Meta(description="One short sentence, with no secrets")]
    source: Annotated[str, msgspec.Meta(description="Your program's name")] = "mcp-client"
    status: Annotated[str, msgspec.Meta(description=_STATUS)] = "event"
    notify: Annotated[
        bool | msgspec.UnsetType, msgspec.Meta(description="Force or forbid a notification")
    ] = msgspec.UNSET
    progress: Annotated[float | msgspec.UnsetType, msgspec.Meta(description="From 0 to 1")] = (
        msgspec.UNSET
    )
    workspace: str = ""
    session_id: str = ""


@tool()
async def pet_emit_event(arguments: Emit, meta: Meta) -> dict[str, str]:
    """Show the user a status on their dashboard, desk pet and phone. The statuses near-complete,
    completed, needs-attention and error also notify them."""
    from petbridge.compat.emit import emit  # Most agents never call this.

    event = {"type": "mcp-tool"} | msgspec.to_builtins(arguments)
    receipt = await trio.to_thread.run_sync(emit, event, limiter=_one_at_a_time)
    return {"id": receipt.id} | ({"queued": receipt.queued} if receipt.queued else {})


TOOLS = [pet_emit_event]
