"""Turns other hubs' snapshots into changes of their mirrors.

All that a message from the broker can do is here: list an agent, and raise or clear a notification.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from petbridge.core.agents import Agent
from petbridge.core.notifications import Notification
from petbridge.core.statuses import SILENCE
from petbridge.core.untrusted import BadInput
from petbridge.flow.context import Context
from petbridge.peers.mirror import Mirror, mirrored_hosts, unreachable
from petbridge.peers.mqtt import topics
from petbridge.peers.mqtt.topics import LOST_AFTER, Presence, Snapshot

MAX_HOSTS = 2000


@dataclass
class OtherHub:
    mirror: Mirror
    # When the hub will count as lost, on the monotonic clock.
    online_until: float = -math.inf
    # When the hub was last heard from, on the wall clock.
    heard: float = 0
    # The hub's agents as it last published them. None until a snapshot has arrived.
    agents: list[Agent] | None = None
    seqs: dict[str, int] = field(default_factory=dict)
    acks: set[str] = field(default_factory=set)
    # An SSH link also reaches this hub, so the broker's copies of its items are not listed.
    is_linked: bool = False

    @property
    def online(self) -> bool:
        return self.online_until > -math.inf


async def leave_fleet(context: Context) -> None:
    """For a hub with no broker: drop whatever other hubs shared while it had one."""
    for hub in Incoming(context).hubs.values():
        hub.mirror.forget()


class Incoming:
    def __init__(self, context: Context, linked: Callable[[], set[str]] = set) -> None:
        """`linked` gives the names of the hubs that links over SSH reach."""
        self._context, self._linked = context, linked
        self.hubs: dict[str, OtherHub] = {}
        for host in mirrored_hosts(context.board, is_link=False):
            self._hub(host).heard = context.intake.clock()

    def take(self, host: str, part: str, payload: bytes, stored: bool, now: float) -> None:
        """Apply a message. `stored` marks a retained copy, which may be old. Raises BadInput."""
        if part == topics.STATUS:
            self._take_status(host, topics.read_status(payload), stored, now)
        elif part == topics.AGENTS:
            agents = topics.read_agents(payload)
            hub = self._hub(host)
            hub.agents, hub.heard = agents.items, max(hub.heard, agents.time)
            self._list_agents(host)
        elif part == topics.ACKS:
            self._hub(host).acks = acks = set(topics.read_acks(payload).items)
            self._context.intake.acknowledge(acks)
        else:
            self._take_page(host, part, topics.read_unread(payload, part), stored)

    def lose(self, before: float = math.inf) -> None:
        """Show as unreachable every host whose `online_until` is no later than `before`."""
        for hub in self.hubs.values():
            if hub.online_until <= before and (hub.online or before == math.inf):
                hub.online_until = -math.inf
                hub.mirror.lose(hub.heard)

    def pending_acks(self) -> list[str]:
        return sorted(id for hub in self.hubs.values() for id in hub.mirror.acknowledged())

    def _hub(self, host: str) -> OtherHub:
        if host not in self.hubs:
            if len(self.hubs) >= MAX_HOSTS:
                raise BadInput(f"There are over {MAX_HOSTS} hosts.")
            self.hubs[host] = OtherHub(Mirror(self._context, host, is_link=False))
        return self.hubs[host]

    def _take_status(self, host: str, status: Presence, stored: bool, now: float) -> None:
        hub, wall = self._hub(host), self._context.intake.clock()
        was_online = hub.online
        # A broker that crashed sent no wills, so a retained "online" counts only while it is
        # recent.
        age = abs(wall - status.time) if stored else 0
        if not status.online:
            hub.online_until = -math.inf
        elif age < LOST_AFTER:
            hub.online_until = max(hub.online_until, now + LOST_AFTER - age)
            hub.heard = wall
        if hub.online != was_online or hub.is_linked != (host in self._linked()):
            self._list_agents(host)

    def _list_agents(self, host: str) -> None:
        hub = self.hubs[host]
        hub.is_linked = host in self._linked()
        if hub.agents is None:
            return
        is_recent = hub.online or hub.heard + SILENCE > self._context.intake.clock()
        agents: dict[str, Agent | None] = dict.fromkeys(hub.mirror.keys)
        for agent in hub.agents if is_recent and not hub.is_linked else ():
            live = replace(agent, expires=None)
            agents[agent.key] = live if hub.online else unreachable(agent, hub.heard)
        hub.mirror.take(agents, {})

    def _take_page(self, host: str, part: str, page: Snapshot[Notification], stored: bool) -> None:
        hub, board = self._hub(host), self._context.board
        if stored and page.seq < hub.seqs.get(part, 0):
            return
        by_id = {notification.id: notification for notification in page.items}
        gone = {id for id in hub.mirror.unread - by_id.keys() if topics.page_of(id) == part}
        room = self._context.settings.notifications.max_unread - board.remote_unread
        room = 0 if host in self._linked() else max(0, room + len(gone & board.unread.keys()))
        news = [id for id in by_id if hub.mirror.is_news(id) and not self._is_read_elsewhere(id)]
        not_to_raise = by_id.keys() - news[:room]
        hub.mirror.take({}, dict.fromkeys(gone) | by_id, not_to_raise=not_to_raise)
        hub.seqs[part] = page.seq

    def _is_read_elsewhere(self, id: str) -> bool:
        return any(id in hub.acks for hub in self.hubs.values())
