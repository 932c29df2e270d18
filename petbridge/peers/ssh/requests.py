"""One far host's requests, listed here like local ones and answered over the link."""

from collections.abc import Mapping
from urllib.parse import quote

import trio
from msgspec import Raw
from msgspec.structs import replace

from petbridge.core.access import Refusal
from petbridge.core.requests import Answer, Kind, Phase, Request
from petbridge.core.untrusted import BadInput
from petbridge.flow.context import Context
from petbridge.flow.requests import Through, Way
from petbridge.peers.ssh.connection import ARRIVAL_SECONDS, Connection, LinkLost
from petbridge.peers.ssh.names import address, near_key, near_request
from petbridge.peers.ssh.reports import (
    MAX_CONTENT_BYTES,
    MAX_FIELD,
    MAX_REQUESTS,
    Asked,
    Done,
    decoded,
    read_reply,
    read_time,
)

# Timeout for sending an answer. It exceeds the call's arrival deadline, and is less than the
# answering client waits for the outcome.
_SECONDS = ARRIVAL_SECONDS + 2


class FarRequests:
    def __init__(self, context: Context, host: str) -> None:
        self._context, self._requests, self._host = context, context.requests, host
        # Both keyed by the request's id on the far host.
        self._listed: dict[str, Asked] = {}
        # By request: the way that carries its answer over the link.
        self._ways: dict[str, Way] = {}

    def take(
        self, items: Mapping[str, Raw], whole: bool, connection: Connection, nursery: trio.Nursery
    ) -> None:
        read = {far_id: self._read(far_id, data) for far_id, data in items.items()}
        for far_id in list(self._listed):
            if read.get(far_id) is None and (whole or far_id in read):
                self._close(far_id)
        for far_id, asked in read.items():
            if asked and (far_id in self._listed or len(self._listed) < MAX_REQUESTS):
                self._listed[far_id] = asked
                self._offer(far_id, connection, nursery)

    def lose(self) -> None:
        """Make the requests unanswerable. They stay listed, as their agents may still wait."""
        for way in self._ways.values():
            if way.answer and not way.done.is_set():
                way.lost = f"the link to {self._host} was lost, so look whether it still waits"
            self._requests.detach(way)
        self._ways.clear()

    def forget(self) -> None:
        for far_id in list(self._listed):
            self._close(far_id)

    def _read(self, far_id: str, data: Raw) -> Asked | None:
        try:
            asked = decoded(data, Asked) if len(data) <= MAX_CONTENT_BYTES else None
        except BadInput:
            return None
        far, now = asked.request if asked else Request(), self._context.intake.clock()
        agent = self._context.board.agents.get(near_key(self._host, far.agent))
        if not (asked and agent):
            return None
        near = Request(
            kind=far.kind,
            tool=far.tool[:MAX_FIELD],
            id=near_request(self._host, far_id),
            time=read_time(far.time, now),
            agent=agent.key,
            name=address(agent.name, self._host),
            source=agent.source,
            phase=Phase.WAITING,
            answerable=far.answerable,
        )
        taken = self._context.board.requests.get(near.id, near)
        return Asked(near, asked.content) if taken.agent == near.agent else None

    def _offer(self, far_id: str, connection: Connection, nursery: trio.Nursery) -> None:
        asked, old = self._listed[far_id], self._ways.get(far_id)
        if old and old.answer and not old.done.is_set():
            return  # An answer is on its way. If that fails, the request is offered again.
        if old:
            self._requests.detach(self._ways.pop(far_id))
        self._requests.list_far(replace(asked.request, answerable=False), asked.content)
        if asked.request.answerable:
            way = self._requests.attach(asked.request.id, Through.LINK, asked.content)
            self._ways[far_id] = way
            nursery.start_soon(self._carry, far_id, way, connection, nursery)

    def _close(self, far_id: str) -> None:
        self._requests.withdraw(self._listed.pop(far_id).request.id)
        if (way := self._ways.get(far_id)) and not way.answer:
            self._requests.detach(self._ways.pop(far_id))

    async def _carry(
        self, far_id: str, way: Way, connection: Connection, nursery: trio.Nursery
    ) -> None:
        """Wait for an answer and send it once. It is never kept for a later connection."""
        answer, asked = await way.wait(), self._listed.get(far_id)
        if answer is None:
            return
        kind = asked.request.kind if asked else None
        try:
            path = f"/requests/{quote(far_id, safe='')}"
            reply = await connection.call("POST", path, _as_given(kind, answer), seconds=_SECONDS)
            read_reply(reply, Done, self._host)
        except Refusal as refusal:
            way.lost = refusal.message.rstrip(".")
            if refusal.status < 500:
                self._requests.refuse(way, way.lost)
        except LinkLost:
            way.lost = f"{self._host} did not confirm it, so look whether it still waits"
        if asked and self._listed.get(far_id) is asked and not way.lost:
            self._close(far_id)
        self._requests.detach(self._ways.pop(far_id, way))
        if far_id in self._listed:
            self._offer(far_id, connection, nursery)


def _as_given(kind: Kind | None, answer: Answer) -> dict[str, object]:
    """The body of `POST /requests/ID`."""
    if kind in (Kind.PERMISSION, Kind.PLAN):
        return {"answers": [answer.verdict], "reason": answer.reason}
    declined = answer.verdict == "deny"
    return {"answers": answer.choices, "decline": declined, "reason": answer.reason}
