"""`GET /stream`: server-sent events that resume with no gap."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import nullcontext, suppress

import msgspec
import trio
from msgspec import Struct

from petbridge.core.access import Caller, Scope
from petbridge.core.events import Event
from petbridge.core.notifications import Cleared, Notification
from petbridge.core.updates import Item, Update
from petbridge.flow.context import Context
from petbridge.web.approvals import Surface, all_shown, shown
from petbridge.web.requests import all_listed, listed
from petbridge.web.routes import Call, Reply, Routes

KEEP_ALIVE = 15.0
REPLAY_PAGE = 200
OPENING_EVENTS = 20
OPENING_NOTIFICATIONS = 5

_NAMES = {Event: b"message", Notification: b"notification", Cleared: b"cleared"}
_HEADERS = {"cache-control": "no-cache, no-transform", "x-accel-buffering": "no"}


class Options(Struct):
    # The operator is watching from this surface, so approvals are held for them.
    approver: Surface | None = None
    # List every unread notification in `ready`, so a client can keep an exact copy from later
    # events.
    unread: bool = False


def frame(name: bytes, value: object, seq: int | None = None) -> bytes:
    id_line = b"" if seq is None else b"id: %d\n" % seq
    return b"%sevent: %s\ndata: %s\n\n" % (id_line, name, msgspec.json.encode(value))


def event_stream(frames: AsyncGenerator[bytes, None]) -> Reply:
    return Reply(frames, content_type="text/event-stream", headers=_HEADERS)


def routes(context: Context) -> Routes:
    routes = Routes()

    @routes.get("/stream", Scope.READ, gives="text/event-stream")
    async def stream(call: Call, query: Options) -> Reply:
        """Events, notifications, agents and requests as they change. Honours `Last-Event-ID`."""
        if query.approver:
            call.caller.require(Scope.OPERATOR)
        last = call.headers.get("last-event-id", "")
        # An id from codex-pet-bridge or a deleted database cannot be resumed from.
        resumes = last.isdecimal() and len(last) < 19 and int(last) <= context.board.seq
        return event_stream(_frames(context, call.caller, int(last) if resumes else None, query))

    return routes


async def _frames(
    context: Context, caller: Caller, last: int | None, options: Options
) -> AsyncGenerator[bytes, None]:
    board, history = context.board, context.board.history
    gap = last is not None and last + 1 < history.first_seq()
    opening: list[Item] = []
    if last is None:
        opening += history.last_events(OPENING_EVENTS)
        opening += reversed(history.last_notifications(OPENING_NOTIFICATIONS))
    else:
        while page := history.feed_after(last, REPLAY_PAGE):
            last = page[-1][0]
            yield b"".join(frame(_NAMES[type(item)], item, seq) for seq, item in page)

    # Nothing is awaited between the last read of the history and subscribing, so nothing is missed.
    watching = context.requests.approver(options.approver) if options.approver else nullcontext()
    with board.subscribe() as updates, watching:
        ready = {
            "agents": board.ranked_agents(),
            "approvals": all_shown(context, caller),
            "requests": all_listed(context, caller),
            "unreadCount": len(board.unread),
            "gap": gap,
        }
        if options.unread:
            ready["unread"] = list(board.unread.values())
        opened = b"".join(frame(_NAMES[type(item)], item) for item in opening)
        yield b": connected\n\n" + opened + frame(b"ready", ready, board.seq)
        with suppress(trio.EndOfChannel):
            while True:
                batch = await _next_batch(updates)
                parts = [part for update in batch for part in _parts(context, caller, update)]
                yield b"".join(parts) or b": keep-alive\n\n"


async def _next_batch(updates: trio.MemoryReceiveChannel[Update]) -> list[Update]:
    """Returns every queued update, so one write covers many commits. Empty after KEEP_ALIVE."""
    batch = []
    with trio.move_on_after(KEEP_ALIVE):
        batch.append(await updates.receive())
    batch += [updates.receive_nowait() for _ in range(updates.statistics().current_buffer_used)]
    return batch


def _parts(context: Context, caller: Caller, update: Update) -> Iterator[bytes]:
    for seq, item in update.feed:
        yield frame(_NAMES[type(item)], item, seq)
    for key, agent in update.agents.items():
        yield frame(b"agent", agent or {"key": key, "gone": True})
    for id in update.requests:
        yield frame(b"request", listed(context, id, caller) or _closed(context, id, caller))
    for id, approval in update.approvals.items():
        if approval is None:
            yield frame(b"approval", {"id": id, "gone": True})
        else:
            yield frame(b"approval", shown(context, approval, caller))


def _closed(context: Context, id: str, caller: Caller) -> dict[str, object]:
    decision = context.requests.decision(id) if Scope.OPERATOR in caller.scopes else {}
    return {"id": id, "gone": True, **decision}
