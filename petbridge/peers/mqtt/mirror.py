"""Other hubs' agents and notifications, kept on this hub's board.

All that a message from the broker can do is here: list an agent, and raise or clear a notification.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec import UNSET
from msgspec.structs import replace

from petbridge.core.agents import Agent
from petbridge.core.keys import LINKED, REMOTE
from petbridge.core.notifications import Notification
from petbridge.core.statuses import SILENCE
from petbridge.core.untrusted import BadInput
from petbridge.flow.change import Change
from petbridge.flow.context import Context
from petbridge.flow.other_hubs import unreachable, was_only_withdrawn
from petbridge.peers.mqtt import topics
from petbridge.peers.mqtt.topics import LOST_AFTER, Presence, Snapshot

MAX_HOSTS = 2000


@dataclass
class OtherHub:
    # When the hub will count as lost, on the monotonic clock.
    online_until: float = -math.inf
    # When the hub was last heard from, on the wall clock.
    heard: float = 0
    # The hub's agents as it last published them, with its own keys.
    agents: list[Agent] = field(default_factory=list)
    listed: set[str] = field(default_factory=set)
    pages: dict[str, set[str]] = field(default_factory=dict)
    seqs: dict[str, int] = field(default_factory=dict)
    acks: set[str] = field(default_factory=set)
    # An SSH link also reaches this hub, so the broker's copies of its items are not listed.
    is_linked: bool = False

    @property
    def online(self) -> bool:
        return self.online_until > -math.inf


async def leave_fleet(context: Context) -> None:
    """For a hub with no broker: drop whatever other hubs shared while it had one."""
    with context.intake.change() as change:
        for key in context.board.agents:
            if _is_the_brokers(key):
                change.remove(key)
        for unread in context.board.unread.values():
            if unread.remote and not unread.link:
                change.clear(unread.id, "withdrawn")


def _is_the_brokers(key: str) -> bool:
    return key.startswith(REMOTE) and not key.startswith(LINKED)


class Mirror:
    def __init__(self, context: Context, linked: Callable[[], set[str]] = set) -> None:
        """`linked` gives the names of the hubs that links over SSH reach."""
        self._linked = linked
        self.hubs: dict[str, OtherHub] = {}
        self._context = context
        for agent in context.board.agents.values():
            if _is_the_brokers(agent.key):
                hub = self._hub(agent.host)
                hub.listed.add(agent.key)
                hub.agents.append(replace(agent, key=agent.key.partition("/")[2]))
                hub.heard = context.intake.clock()
        for unread in context.board.unread.values():
            if unread.remote and not unread.link:
                page = self._hub(unread.host).pages.setdefault(topics.page_of(unread.id), set())
                page.add(unread.id)

    def take(self, host: str, part: str, payload: bytes, stored: bool, now: float) -> None:
        """Apply a message. `stored` marks a retained copy, which may be old. Raises BadInput."""
        if part == topics.STATUS:
            self._take_status(host, topics.read_status(payload), stored, now)
        elif part == topics.AGENTS:
            agents = topics.read_agents(payload)
            hub = self._hub(host)
            hub.agents, hub.heard = agents.items, max(hub.heard, agents.time)
            with self._context.intake.change() as change:
                self._list_agents(change, host)
        elif part == topics.ACKS:
            self._hub(host).acks = acks = set(topics.read_acks(payload).items)
            self._context.intake.acknowledge(acks)
        else:
            self._take_page(host, part, topics.read_unread(payload, part), stored)

    def lose(self, before: float = math.inf) -> None:
        """Show as unreachable every host whose `online_until` is no later than `before`."""
        with self._context.intake.change() as change:
            for host, hub in self.hubs.items():
                if hub.online_until <= before and (hub.online or before == math.inf):
                    hub.online_until = -math.inf
                    self._list_agents(change, host)

    def pending_acks(self) -> list[str]:
        """Returns the ids of notifications acknowledged here but still unread on their own hub."""
        board = self._context.board
        pages = (page for hub in self.hubs.values() for page in hub.pages.values())
        read = (id for page in pages for id in page if id not in board.unread)
        return sorted(id for id in read if board.history.cleared_reason(id) == "acknowledged")

    def _hub(self, host: str) -> OtherHub:
        if host not in self.hubs and len(self.hubs) >= MAX_HOSTS:
            raise BadInput(f"There are over {MAX_HOSTS} hosts.")
        return self.hubs.setdefault(host, OtherHub())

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
            with self._context.intake.change() as change:
                self._list_agents(change, host)

    def _list_agents(self, change: Change, host: str) -> None:
        hub = self.hubs[host]
        listed = set()
        hub.is_linked = host in self._linked()
        if not hub.is_linked and (hub.online or hub.heard + SILENCE > change.now):
            for published in hub.agents:
                key = f"{REMOTE}{host}/{published.key}"
                agent = replace(published, key=key, host=host, expires=None)
                change.put(agent if hub.online else unreachable(agent, hub.heard))
                listed.add(key)
        for key in hub.listed - listed:
            change.remove(key)
        hub.listed = listed

    def _take_page(self, host: str, part: str, page: Snapshot[Notification], stored: bool) -> None:
        hub, board = self._hub(host), self._context.board
        if stored and page.seq < hub.seqs.get(part, 0):
            return
        by_id = {notification.id: notification for notification in page.items}
        room = self._context.settings.notifications.max_unread - board.remote_unread
        with self._context.intake.change() as change:
            for id in hub.pages.get(part, set()) - by_id.keys():
                if (unread := board.unread.get(id)) and unread.remote and not unread.link:
                    change.clear(id, "withdrawn")
                    room += 1
            new = [n for id, n in by_id.items() if id not in board.unread and self._is_news(id)]
            for notification in new[: 0 if host in self._linked() else max(room, 0)]:
                agent = notification.agent and f"{REMOTE}{host}/{notification.agent}"
                change.notify(
                    replace(
                        notification, host=host, agent=agent, remote=True, link=UNSET, read=False
                    )
                )
        hub.pages[part], hub.seqs[part] = set(by_id), page.seq

    def _is_news(self, id: str) -> bool:
        known = self._context.board.history.notification(id)
        if known is None:
            return not any(id in hub.acks for hub in self.hubs.values())
        # The notification was withdrawn because a page lacked it. It is back, so that page was
        # stale.
        return was_only_withdrawn(self._context.board.history, id)
