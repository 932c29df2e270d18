"""Every link of this hub, following the config's `[[host]]` tables."""

from collections.abc import Sequence
from contextlib import suppress

import trio
from msgspec import Struct

from ding.errors import UserError
from petbridge.core.access import Refusal
from petbridge.core.events import Event
from petbridge.core.notifications import Notification
from petbridge.core.times import iso
from petbridge.flow.context import Context
from petbridge.flow.signals import Signal
from petbridge.mail.outbound import FAR
from petbridge.peers.mirror import mirrored_hosts
from petbridge.peers.ssh.connection import LinkLost, connect
from petbridge.peers.ssh.incoming import Incoming
from petbridge.peers.ssh.link import Link, introduce
from petbridge.peers.ssh.reporting import sink_digest
from petbridge.peers.ssh.reports import Hello
from petbridge.settings.host_name import no_such_host
from petbridge.settings.hosts import Host
from petbridge.settings.sinks import Sink


class LinkStatus(Struct, kw_only=True, rename="camel"):
    name: str
    ssh: str
    # `connected`, `connecting` or `unreachable`.
    state: str
    since: str
    error: str
    version: str
    agents: int
    # How many prompts and messages are queued here for the host.
    prompts: int
    messages: int
    # Reported items that were malformed, or over a limit.
    dropped: int


class Hosts:
    def __init__(self, context: Context) -> None:
        self.links: dict[str, Link] = {}
        # Fires when mail for another host has been queued.
        self.posted = Signal()
        self._context = context
        self._running: dict[Link, trio.CancelScope] = {}
        self._changed = Signal()
        self.use(context.settings.host)

    def use(self, hosts: Sequence[Host]) -> None:
        """Link to exactly these hosts. Anything queued for another host stays on disk."""
        wanted = {host.label: host for host in hosts}
        for name in self.links.keys() - wanted.keys():
            self.links.pop(name)
        for name, host in wanted.items():
            if name in self.links:
                self.links[name].use(host)
            else:
                self.links[name] = Link(self._context, host, self.posted, self._rival)
        for folder in self._context.home.glob(f"{FAR}/*/*"):
            if folder.parent.name not in wanted:
                with suppress(OSError):
                    folder.rmdir()
        self._changed.fire()

    async def run(self) -> None:
        for name in mirrored_hosts(self._context.board, is_link=True) - self.links.keys():
            Incoming(self._context, name).forget()
        self._running.clear()
        async with trio.open_nursery() as nursery:
            async for _ in self._changed:
                for link in self._running.keys() - self.links.values():
                    self._running.pop(link).cancel()
                    self._context.health.services.pop(f"host {link.name}", None)
                    link.forget()
                for link in self.links.values() - self._running.keys():
                    self._running[link] = scope = trio.CancelScope()
                    nursery.start_soon(self._keep, link, scope)

    def link(self, name: str) -> Link:
        """Returns the link to the named host. Raises Refusal if there is none."""
        if link := self.links.get(name.lower()):
            return link
        raise Refusal(404, "not_found", no_such_host(name, list(self.links)))

    async def prove(self, host: Host) -> Hello:
        """Connect once as a test, and start the far hub if none runs. Raises UserError."""
        try:
            async with connect(host, start=True) as connection:
                hello = await introduce(self._context, connection, host.label)
        except LinkLost as lost:
            raise UserError(f"Cannot link to {host.label}: {lost}") from None
        if other := self._rival(host.label, hello):
            raise UserError(f"That host is linked already, as {other}.")
        return hello

    def fleet_names(self) -> set[str]:
        """What the linked hosts are called on a broker."""
        return {link.incoming.remembered.fleet_name for link in self.links.values()}

    def sends(self, sink: Sink, item: Event | Notification) -> bool:
        """Whether a far host's item goes to this sink: not if that host sends there itself."""
        link = self.links.get(item.link or "")
        return bool(link and link.hello and sink_digest(sink) not in link.hello.sinks)

    def standing(self, link: Link) -> LinkStatus:
        hello = link.hello
        return LinkStatus(
            name=link.name,
            ssh=link.host.ssh,
            state="connected" if link.is_up else "unreachable" if link.error else "connecting",
            since=iso(link.since),
            error=link.error,
            version=hello.version if hello else "",
            agents=len(link.mirror.agents()),
            prompts=len(link.prompts.queue.prompts()),
            messages=len(link.outbound.waiting()),
            dropped=link.mirror.dropped + link.incoming.malformed,
        )

    def report(self) -> dict[str, object]:
        """Omits why a host is down: any reader sees `/health`, and a cause can quote a login."""
        down = (name for name, link in self.links.items() if link.error)
        problems = [
            f"The host {name} is unreachable. `petbridge host ls` says why." for name in down
        ]
        return {"problems": problems}

    async def _keep(self, link: Link, scope: trio.CancelScope) -> None:
        with scope:
            await self._context.health.supervise(f"host {link.name}", link.run)

    def _rival(self, name: str, hello: Hello) -> str:
        same = (k for k, link in self.links.items() if link.hub == hello.id and k != name)
        return next(same, "")
