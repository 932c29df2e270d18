"""Routes for links: managing this hub's, and serving those that other hubs make to it."""

from typing import Annotated

import trio
from msgspec import Meta, Struct

from ding.mail.inbox import default_root
from petbridge import __version__
from petbridge.core.access import Refusal, Scope
from petbridge.flow.context import Context
from petbridge.peers.hub_id import hub_id
from petbridge.peers.ssh import mail
from petbridge.peers.ssh.link import APPROVER
from petbridge.peers.ssh.mail import MailReceipt, OutboundMessage, Waiting
from petbridge.peers.ssh.relay import LINES
from petbridge.peers.ssh.reporting import sink_digest
from petbridge.peers.ssh.reports import Hello, Short
from petbridge.peers.ssh.service import Hosts, LinkStatus
from petbridge.peers.ssh.visitors import Visitors
from petbridge.settings.config import edited_config_file, load_settings
from petbridge.settings.hosts import Host
from petbridge.web.routes import Ok, Reply, Routes

# JSON escaping can turn one byte of a message into six.
MAX_MESSAGE_BODY = 7 << 20
_FIRST_TRY_SECONDS = 30


class Listing(Ok):
    hosts: list[LinkStatus]
    # The names of the hubs that are linked to this one now.
    linked_from: list[str]


class Reloading(Struct):
    # Reply once the link to this host is up, or its next try has failed.
    wait_for: str = ""


class Introduction(Struct):
    id: Short


class Place(Struct):
    after: Annotated[int, Meta(ge=0)] | None = None


def routes(context: Context, hosts: Hosts) -> Routes:
    visitors = Visitors(context)
    return Routes([*_near_routes(context, hosts, visitors), *_far_routes(context, hosts, visitors)])


def _near_routes(context: Context, hosts: Hosts, visitors: Visitors) -> Routes:
    routes = Routes()

    @routes.get("/hosts", Scope.OPERATOR)
    async def listing() -> Listing:
        """Each linked host and how its link stands."""
        standings = [hosts.standing(link) for link in hosts.links.values()]
        return Listing(standings, sorted(set(visitors.present)))

    @routes.post("/hosts/prove", Scope.SOCKET)
    async def prove(body: Host) -> Hello:
        """Link to a host once, and start its hub if none runs."""
        return await hosts.prove(body)

    @routes.post("/hosts/reload", Scope.SOCKET)
    async def reload(body: Reloading) -> Listing:
        """Read the config's `[[host]]` tables again."""
        file = edited_config_file(context.home, hub_runs=True)
        hosts.use((await trio.to_thread.run_sync(load_settings, file)).host)
        if link := hosts.links.get(body.wait_for):
            with trio.move_on_after(_FIRST_TRY_SECONDS):
                async for _ in link.changed:
                    if link.is_up or link.error:
                        break
        return await listing()

    @routes.post("/hosts/mail", Scope.SOCKET)
    async def posted() -> Listing:
        """Look for mail that has been queued for other hosts."""
        hosts.posted.fire()
        return await listing()

    return routes


def _far_routes(context: Context, hosts: Hosts, visitors: Visitors) -> Routes:
    """`near` is the name of the hub that calls, through `petbridge link`."""
    routes, settings = Routes(), context.settings
    root = default_root(settings.ding.root)

    @routes.post("/link/<near>/hello", Scope.SOCKET)
    async def hello(near: str, body: Introduction) -> Hello:
        """This hub's id, version, name on a broker, and digests of its sinks."""
        own_id = hub_id(context.db)
        if body.id != own_id:
            visitors.admit(near, body.id)
        return Hello(
            id=own_id,
            version=__version__,
            fleet_name=settings.bridge.name if settings.fleet.broker else "",
            sinks=list(filter(None, map(sink_digest, settings.sink))),
        )

    @routes.get("/link/<near>/reports", Scope.SOCKET, gives=LINES)
    async def reports(near: str, query: Place) -> Reply:
        """This hub's own agents, events, notifications and requests, as they change."""
        return Reply(visitors.reports(near, query.after), content_type=LINES)

    @routes.post("/link/<near>/approver", Scope.SOCKET)
    async def approver(near: str) -> Ok:
        """Count the calling hub as an approver for as long as this call stays open."""
        with context.requests.approver(APPROVER):
            await trio.sleep_forever()

    @routes.post("/link/<near>/mail", Scope.SOCKET, max_body=MAX_MESSAGE_BODY)
    async def receive(near: str, body: OutboundMessage) -> Ok:
        """Put a message from the calling hub in an inbox here."""
        try:
            await trio.to_thread.run_sync(mail.put_in_inbox, root, body, near)
        except OSError as error:
            raise Refusal(503, "unavailable", f"{error.filename}: {error.strerror}.") from None
        return Ok()

    @routes.get("/link/<near>/mail", Scope.SOCKET)
    async def waiting(near: str) -> Waiting:
        """The oldest message for the calling hub, once there is one."""
        return Waiting(await mail.next_message(visitors.outbound(near), hosts.posted))

    @routes.post("/link/<near>/mail/taken", Scope.SOCKET)
    async def taken(near: str, body: MailReceipt) -> Ok:
        """Record that the calling hub has taken a message, or has refused it."""
        await trio.to_thread.run_sync(mail.settle, root, visitors.outbound(near), body)
        return Ok()

    return routes
