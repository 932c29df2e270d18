"""The link to one host: staying connected, and all that runs while it is up."""

import logging
import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NoReturn

import trio
from msgspec import Raw

from ding.mail.inbox import default_root
from ding.paths import private_folder
from petbridge.core.access import Refusal
from petbridge.core.events import Event
from petbridge.core.notifications import Cleared, notification_for
from petbridge.core.times import iso
from petbridge.core.turns import Turn
from petbridge.core.untrusted import BadInput
from petbridge.core.updates import Update
from petbridge.flow.backoff import Backoff
from petbridge.flow.context import Context
from petbridge.flow.signals import Signal
from petbridge.mail.outbound import FAR, Outbound
from petbridge.peers.hub_id import hub_id
from petbridge.peers.ssh import mail
from petbridge.peers.ssh.connection import Connection, FarReply, LinkLost, connect
from petbridge.peers.ssh.incoming import Incoming
from petbridge.peers.ssh.names import address
from petbridge.peers.ssh.prompts import FarPrompts
from petbridge.peers.ssh.reports import Hello, Report, decoded, read_reply
from petbridge.peers.ssh.requests import FarRequests
from petbridge.settings.hosts import Host

FIRST_RETRY = 0.5
LONGEST_RETRY = 15.0
# A refused login is retried rarely, since servers ban clients that keep failing.
LONGEST_RETRY_IF_REFUSED = 300.0
# The approver name under which a far hub counts this hub, while an approver is present here.
APPROVER = "link"
_ACTIVITY_SECONDS = 1.0
_MAX_ACTIVITY_BYTES = 1 << 20

log = logging.getLogger("petbridge")


async def introduce(context: Context, connection: Connection, host: str) -> Hello:
    """Exchange ids with the far hub, and return its Hello. Raises LinkLost."""
    own = {"id": hub_id(context.db)}
    reply = await connection.call("POST", f"/link/{own_name(context)}/hello", own)
    if reply.status == 404:
        raise LinkLost(
            f"the hub that runs on {host} is too old: it lacks links to other hosts. "
            "Restart it there, so that it is the petbridge that is installed."
        )
    try:
        hello = read_reply(reply, Hello, host)
    except Refusal as refusal:
        raise LinkLost(refusal.message) from None
    if hello.id == own["id"]:
        raise LinkLost(f"{host} leads back to this hub. Give another machine's address.")
    return hello


def own_name(context: Context) -> str:
    """Returns the name by which far hosts know this host."""
    return context.settings.bridge.name.lower()


class Link:
    def __init__(
        self, context: Context, host: Host, posted: Signal, rival: Callable[[str, Hello], str]
    ) -> None:
        """`posted` fires when mail is queued. `rival` names another link to the same hub."""
        self.host, self.name = host, host.label
        self.incoming = Incoming(context, self.name)
        self.mirror = self.incoming.mirror
        self.outbound = Outbound(context.home, FAR, self.name)
        folder = private_folder(self.outbound.folder).parent
        self.prompts = FarPrompts(context, folder, self.name, self.mirror)
        # The far hub's latest Hello, kept after the connection ends.
        self.hello: Hello | None = None
        # Why the link is down. Empty while it is up, and before the first try has ended.
        self.error = ""
        self.since = context.intake.clock()
        # The far hub's latest reply to `GET /activity`, not yet parsed. Never written to disk.
        self.activity = b""
        # Fires when the link comes up or goes down, or its prompts or agents change.
        self.changed = self.prompts.changed
        self.is_up = False
        self._context, self._posted, self._rival = context, posted, rival
        self._requests = FarRequests(context, self.name)
        self._connection: Connection | None = None
        self._agents_changed = Signal()
        self._this_try = trio.CancelScope()

    @property
    def hub(self) -> str:
        """The id of the hub that this link last reached."""
        return self.hello.id if self.hello else self.incoming.remembered.hub

    async def run(self) -> NoReturn:
        backoff = Backoff(FIRST_RETRY, LONGEST_RETRY_IF_REFUSED, jitter=True)
        self.mirror.lose(self._context.intake.clock())
        while True:
            began, refused = trio.current_time(), False
            with trio.CancelScope() as self._this_try:
                try:
                    await self._stay_connected()
                except LinkLost as lost:
                    if str(lost) != self.error:
                        log.warning("No link to %s: %s", self.name, lost)
                    self.error, refused = str(lost), lost.refused
                finally:
                    if self.is_up and trio.current_time() > began + LONGEST_RETRY:
                        backoff.reset()
                    self._go_down()
                await trio.sleep(backoff.next(at_most=None if refused else LONGEST_RETRY))

    def use(self, host: Host) -> None:
        """Reconnect at once if the link is down, or if `host` has different settings."""
        if host != self.host or self.error:
            self.host, self.error = host, ""
            self._go_down()
            self._this_try.cancel()

    def forget(self) -> None:
        """Remove this host's requests, agents and notifications from the board."""
        self._requests.forget()
        self.incoming.forget()

    async def call(self, method: str, path: str, body: object, seconds: float) -> FarReply:
        """Call the far hub. Raises Refusal; a failed call is not queued for a retry."""
        if not (self.is_up and self._connection):
            raise self.unreachable()
        try:
            return await self._connection.call(method, path, body, seconds=seconds)
        except LinkLost as lost:
            doubt = "" if method == "GET" else " It may have been done all the same."
            raise Refusal(
                504, "unreachable", f"{self.name} did not answer: {lost}{doubt}"
            ) from None

    def unreachable(self) -> Refusal:
        cause = self.error or "the link is not up yet."
        return Refusal(503, "unreachable", f"{self.name} is unreachable: {cause}")

    async def _stay_connected(self) -> NoReturn:
        context = self._context
        async with connect(self.host) as connection, trio.open_nursery() as nursery:
            hello = await introduce(context, connection, self.name)
            if other := self._rival(self.name, hello):
                raise LinkLost(f"it is the same hub as {other}. Remove one of the two.")
            self.hello, self._connection = hello, connection
            known = self.incoming.remembered
            after = f"?after={known.seq}" if known.hub == hello.id else ""
            path = f"/link/{own_name(context)}/reports{after}"
            take = partial(self._take, hello, connection, nursery)
            await connection.call("GET", path, seconds=math.inf, reader=take)
            raise LinkLost("its hub has stopped.")

    def _take(
        self, hello: Hello, connection: Connection, nursery: trio.Nursery, line: bytes
    ) -> int:
        try:
            report = decoded(line, Report[Raw])
        except BadInput:
            raise LinkLost("it sent a report that is malformed, or over a limit.") from None
        if nursery.cancel_scope.cancel_called or self._this_try.cancel_called:
            return 0
        if not (report.whole or (self.is_up and report.count())):
            return 0
        self.incoming.take(hello, report)
        self._requests.take(report.requests, report.whole, connection, nursery)
        if report.agents:
            self._agents_changed.fire()
            self.changed.fire()
        if not self.is_up:
            self._come_up(connection, nursery)
        return report.count()

    def _come_up(self, connection: Connection, nursery: trio.Nursery) -> None:
        if self.error:
            log.info("Linked to %s again.", self.name)
        self.is_up, self.error, self.since = True, "", self._context.intake.clock()
        root, own = default_root(self._context.settings.ding.root), own_name(self._context)
        nursery.start_soon(mail.send, connection, root, self.outbound, self._posted, own)
        nursery.start_soon(mail.fetch, connection, root, self.name, own)
        nursery.start_soon(self.prompts.send, connection, self._tell_stuck)
        for errand in (self._acknowledge, self._stand_for_approvers, self._fetch_activity):
            nursery.start_soon(errand, connection)
        self.changed.fire()

    def _go_down(self) -> None:
        if self.is_up:
            self.since = self._context.intake.clock()
        self.is_up, self.activity = False, b""
        self.changed.fire()
        self._requests.lose()
        self.mirror.lose(self._context.intake.clock())

    async def _acknowledge(self, connection: Connection) -> None:
        due = Signal()

        def note(update: Update) -> None:
            cleared = (item for _, item in update.feed if isinstance(item, Cleared))
            if any(c.reason == "acknowledged" and c.notification.link for c in cleared):
                due.fire()

        with self._context.intake.listening(note):
            async for _ in due:
                if ids := self.mirror.acknowledged():
                    reply = await connection.call("POST", "/notifications/ack", {"ids": ids})
                    if reply.status != 200:
                        await trio.sleep(LONGEST_RETRY)
                        due.fire()

    async def _stand_for_approvers(self, connection: Connection) -> NoReturn:
        """Keep an approver call open on the far hub while an approver is present here.

        Approvers that stand for another hub do not count, or two hubs linked both ways would keep
        each other's present for ever.
        """
        requests = self._context.requests

        async def until(present: bool) -> None:
            async for _ in requests.approvers_changed:
                if bool(requests.approvers.keys() - {APPROVER}) == present:
                    return

        path = f"/link/{own_name(self._context)}/approver"
        while True:
            await until(present=True)
            async with trio.open_nursery() as standing:
                standing.start_soon(partial(connection.call, "POST", path, seconds=math.inf))
                await until(present=False)
                standing.cancel_scope.cancel()

    async def _fetch_activity(self, connection: Connection) -> None:
        """Prefetch the far hub's activity, so that a listing never waits for a far host."""
        async for _ in self._agents_changed:
            with suppress(LinkLost):
                status, body = await connection.call("GET", "/activity")
                self.activity = body if status == 200 and len(body) <= _MAX_ACTIVITY_BYTES else b""
            await trio.sleep(_ACTIVITY_SECONDS)

    def _tell_stuck(self, prompt: Turn) -> None:
        context, id = self._context, f"prompt-{prompt.id}"
        if context.board.history.notification(id):
            return
        name = address(prompt.name, self.name)
        with context.intake.change() as change:
            event = Event(
                id=id,
                time=iso(change.now),
                source="petbridge",
                type="delivery",
                status="error",
                message=f"A prompt cannot go to {name}. See `petbridge prompt {name} --list`.",
                task=name,
            )
            change.notify(notification_for(event, id, context.settings.bridge.name))
