"""The far side's reports. They hold only this hub's own items, so links cannot form a loop."""

import hashlib
from collections.abc import AsyncGenerator, Iterable, Mapping
from itertools import islice
from typing import TypeVar

import msgspec
import trio
from msgspec import UNSET
from msgspec.structs import replace

from petbridge.core.events import Event
from petbridge.core.keys import REMOTE
from petbridge.core.requests import Content, Phase, Request
from petbridge.flow.context import Context
from petbridge.peers.ssh import reports
from petbridge.peers.ssh.reports import Asked, Report
from petbridge.settings.sinks import Addressed, Sink

T = TypeVar("T")

# After a long disconnection, at most this many of the latest history items are replayed.
MAX_CATCHING_UP = 10_000


def sink_digest(sink: Sink) -> str:
    """A hash of the sink's destination, equal on hubs that share it. Empty if it has no URL."""
    if not isinstance(sink, Addressed):
        return ""
    place = f"{sink.kind} {sink.url.rstrip('/')} {getattr(sink, 'send', '')}"
    return hashlib.sha256(place.encode()).hexdigest()


async def report_lines(context: Context, after: int | None) -> AsyncGenerator[bytes, None]:
    """Yield the full state, then each change. Events start after the sequence number `after`.

    Each report is the difference from the last, so nothing piles up for a slow reader.
    """
    board = context.board
    seq = board.seq if after is None else min(after, board.seq)
    told: Report[object] | None = None
    beat = 0.0
    while True:
        changed = board.changed.next()
        seq = max(seq, board.seq - MAX_CATCHING_UP)
        page = board.history.feed_after(seq, reports.MAX_EVENTS) if seq < board.seq else []
        seq = page[-1][0] if page else board.seq
        state = _own_state(context)
        report = _changes(told, state) if told else replace(state, whole=True)
        events = (item for _, item in page if isinstance(item, Event) and not item.link)
        report.events = [replace(event, raw=UNSET) for event in events]
        told = state
        if report.whole or report.count() or trio.current_time() >= beat:
            yield msgspec.json.encode(replace(report, seq=seq)) + b"\n"
            beat = trio.current_time() + reports.HEARTBEAT
        with trio.move_on_at(0 if seq < board.seq else beat):
            await changed.wait()


def _own_state(context: Context) -> Report[object]:
    board = context.board
    agents = (a for a in reversed(board.agents.values()) if not a.key.startswith(REMOTE))
    unread = (n for n in reversed(board.unread.values()) if not n.remote)
    requests = (
        request
        for request in reversed(board.requests.values())
        if not request.agent.startswith(REMOTE) and request.phase is not Phase.ANSWERED
    )
    return Report(
        agents={agent.key: agent for agent in _newest(agents, reports.MAX_LISTED)},
        unread={each.id: each for each in _newest(unread, reports.MAX_LISTED)},
        requests={r.id: _asked(context, r) for r in _newest(requests, reports.MAX_REQUESTS)},
    )


def _newest(newest_first: Iterable[T], count: int) -> list[T]:
    """Returns the newest `count` items, oldest first."""
    return list(islice(newest_first, count))[::-1]


def _asked(context: Context, request: Request) -> Asked:
    asked = Asked(request, context.requests.content(request.id))
    if len(msgspec.json.encode(asked)) <= reports.MAX_CONTENT_BYTES:
        return asked
    # Nobody should allow a command of which they saw only the start.
    return Asked(replace(request, answerable=False), Content())


def _changes(old: Report[object], new: Report[object]) -> Report[object]:
    def between(before: Mapping[str, object], now: Mapping[str, object]) -> dict[str, object]:
        gone: dict[str, object] = dict.fromkeys(before.keys() - now.keys())
        return gone | {key: item for key, item in now.items() if before.get(key) != item}

    return Report(
        agents=between(old.agents, new.agents),
        unread=between(old.unread, new.unread),
        requests=between(old.requests, new.requests),
    )
