"""The published state: what every surface reads. Only committed changes reach it."""

from collections import OrderedDict
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import trio

from petbridge.core.agents import WITNESSED, Agent, by_need
from petbridge.core.events import Event
from petbridge.core.keys import POSTED, REMOTE
from petbridge.core.notifications import Notification
from petbridge.core.requests import Request
from petbridge.core.updates import Update
from petbridge.flow.signals import Signal
from petbridge.store.history import History

# A subscriber this many commits behind is dropped.
MAX_BACKLOG = 512


class Board:
    """Its attributes are for reading. Only `publish` changes them."""

    def __init__(self, history: History, approvable: Collection[str] | None = None) -> None:
        """`approvable` is the `[approvals] agents` setting. None allows every agent."""
        self.history = history
        self._approvable = approvable
        self.seq = history.last_seq()
        self.current: Event | None = next(iter(history.last_events(1)), None)
        # By key, least recently updated first.
        self.agents: dict[str, Agent] = {}
        # Vendor session id -> agent key, for local agents that were not created by posted events.
        self.witnessed: dict[str, str] = {}
        # The keys of the agents created by posted events, in the same order as `agents`.
        self.posted: OrderedDict[str, None] = OrderedDict()
        # Oldest first. So is `requests`.
        self.unread: OrderedDict[str, Notification] = OrderedDict()
        self.remote_unread = 0
        self.requests: dict[str, Request] = {}
        # The requests that are permissions, and answerable.
        self.approvals: dict[str, Request] = {}
        self.changed = Signal()
        self._unread_of: dict[str, dict[str, Notification]] = {}
        self._subscribers: set[trio.MemorySendChannel[Update]] = set()
        for agent in sorted(history.agents(), key=lambda agent: agent.seen):
            self._set_agent(agent.key, agent)
        for notification in history.unread():
            self._add_unread(notification)

    def ranked_agents(self) -> list[Agent]:
        return by_need(self.agents.values())

    def newest_unread(self) -> Notification | None:
        return next(reversed(self.unread.values()), None)

    def unread_of(self, agent_key: str) -> list[Notification]:
        return list(self._unread_of.get(agent_key, {}).values())

    def requests_of(self, agent_key: str) -> list[Request]:
        return [request for request in self.requests.values() if request.agent == agent_key]

    @contextmanager
    def subscribe(self) -> Iterator[trio.MemoryReceiveChannel[Update]]:
        """Every update from now on. The channel ends if its reader falls too far behind."""
        send, receive = trio.open_memory_channel[Update](MAX_BACKLOG)
        self._subscribers.add(send)
        try:
            yield receive
        finally:
            self._subscribers.discard(send)

    def publish(self, update: Update) -> None:
        for seq, item in update.feed:
            self.seq = seq
            if isinstance(item, Event):
                self.current = item
            elif isinstance(item, Notification):
                self._add_unread(item)
            else:
                self._remove_unread(item.notification)
        for key, agent in update.agents.items():
            self._set_agent(key, agent)
        for id, request in update.requests.items():
            self._set_request(id, request, update)
        self.changed.fire()
        for subscriber in list(self._subscribers):
            try:
                subscriber.send_nowait(update)
            except trio.WouldBlock:
                self._subscribers.remove(subscriber)
                subscriber.close()

    def _set_agent(self, key: str, agent: Agent | None) -> None:
        old = self.agents.pop(key, None)
        self.posted.pop(key, None)
        if old and self.witnessed.get(old.session_id) == key:
            del self.witnessed[old.session_id]
        if agent:
            self.agents[key] = agent
            if key.startswith(POSTED):
                self.posted[key] = None
            elif agent.session_id and not key.startswith(REMOTE):
                self.witnessed[agent.session_id] = key

    def _set_request(self, id: str, request: Request | None, update: Update) -> None:
        if request:
            self.requests[id] = request
        else:
            del self.requests[id]
        if request and request.is_approval and not self._is_left_out(request):
            if id not in self.approvals:
                update.approvals[id] = request
            self.approvals[id] = request
        elif self.approvals.pop(id, None):
            update.approvals[id] = None

    def _is_left_out(self, request: Request) -> bool:
        """Whether `[approvals] agents` excludes the request. It never excludes a worker's."""
        if self._approvable is None or not request.agent.startswith(WITNESSED):
            return False
        return {request.name, request.source}.isdisjoint(self._approvable)

    def _add_unread(self, notification: Notification) -> None:
        self.unread[notification.id] = notification
        self.remote_unread += notification.remote
        if notification.agent:
            self._unread_of.setdefault(notification.agent, {})[notification.id] = notification

    def _remove_unread(self, notification: Notification) -> None:
        del self.unread[notification.id]
        self.remote_unread -= notification.remote
        if own := self._unread_of.get(notification.agent):
            del own[notification.id]
            if not own:
                del self._unread_of[notification.agent]
