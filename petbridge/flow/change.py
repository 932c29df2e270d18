"""One transaction's changes, staged on top of the board until they are committed."""

from itertools import chain, islice

from msgspec.structs import replace

from petbridge.core.agents import POSTED, Agent, State
from petbridge.core.events import Event
from petbridge.core.ids import new_id
from petbridge.core.notifications import (
    Cleared,
    Notification,
    Reason,
    moved,
    notification_for,
    notifies,
    outdates,
    throttle_key,
)
from petbridge.core.statuses import STATUS_OF_STATE, event_about, posted_agent, posted_key
from petbridge.core.times import iso
from petbridge.core.updates import Item, Update
from petbridge.flow.board import Board
from petbridge.settings.config import Settings

# Beyond this, the longest silent of the agents that events made leaves the listings.
MAX_POSTED_AGENTS = 1000


class Change:
    def __init__(
        self, board: Board, settings: Settings, now: float, throttled: dict[int, float]
    ) -> None:
        self.now = now
        self.update = Update()
        # By agent: a notification to raise once its grace has passed, or None to raise none.
        self.deferred: dict[str, Notification | None] = {}
        self.newly_throttled: set[int] = set()
        self.overflow = 0
        self._board = board
        self._settings = settings
        self._throttled = throttled
        self._events: dict[str, Event] = {}
        self._raised: dict[str, Notification] = {}
        self._cleared: set[str] = set()
        self._added_unread = 0

    def agent(self, key: str) -> Agent | None:
        staged = self.update.agents
        return staged[key] if key in staged else self._board.agents.get(key)

    def post(self, event: Event) -> Event:
        """A caller's event, under codex-pet-bridge's rules. A retry gives back the first copy."""
        if first := self._events.get(event.id) or self._board.history.event(event.id):
            return first
        self.record(event)
        if event.type == "SessionEnd":
            self.remove(posted_key(event))
        elif (agent := posted_agent(event, self.now)) and not self._has_witnesses(agent):
            self.put(agent)
        if notifies(event, self._settings.notifications.statuses) and not self._throttle(event):
            self.notify(notification_for(event, new_id(self.now), self._settings.bridge.name))
        return event

    def observe(self, agent: Agent, cause: str, status: str = "", *, quiet: bool = False) -> None:
        """What witnesses or a task say of an agent, with the notifications that follow from it.

        A move makes an event of type `cause`. So does a `status`, even without one. A `quiet`
        move withdraws what it outdates and raises nothing.
        """
        is_move = moved(self.agent(agent.key), agent)
        self.put(agent)
        if not (is_move or status):
            return
        event = event_about(agent, cause, status, self.now)
        self.record(event)
        if not is_move:
            return
        self._withdraw(agent.key, agent.state)
        alert = replace(event, status=STATUS_OF_STATE[agent.state])
        if not quiet and notifies(alert, self._settings.notifications.statuses):
            host = self._settings.bridge.name
            notification = notification_for(alert, new_id(self.now), host, agent.key)
            if agent.state is State.WAITING:
                self.deferred[agent.key] = notification
            else:
                self.notify(notification)

    def remove(self, key: str, cause: str = "") -> None:
        """The agent left. With a `cause`, the feed gets an `idle` event of that type."""
        if agent := self.agent(key):
            self.update.agents[key] = None
            if cause:
                left = replace(agent, state=State.IDLE, message=f"{agent.name} left", tool="")
                self.record(event_about(left, cause, "", self.now))
            self._withdraw(key, None)

    def put(self, agent: Agent) -> None:
        """List an agent, with no event or notification."""
        old = self.agent(agent.key)
        same_state = old is not None and old.state is agent.state
        since = agent.since or (old.since if old and same_state else iso(self.now))
        agent = replace(agent, host=agent.host or self._settings.bridge.name, since=since)
        if agent != old:
            self.update.agents[agent.key] = agent
        if not same_state:
            self._board.history.mark_timeline(agent.key, agent.state, self.now)

    def record(self, event: Event) -> None:
        """Add an event to the feed, and nothing else."""
        self._events[event.id] = event
        self._append(event)

    def notify(self, notification: Notification) -> None:
        """Raise a notification that is not unread already."""
        self._added_unread += not notification.remote
        self._raised[notification.id] = notification
        self._append(notification)

    def clear(self, id: str, reason: Reason) -> Notification | None:
        """Mark a notification read. None if it was not unread."""
        unread = self._raised.get(id) or self._board.unread.get(id)
        if unread is None or id in self._cleared:
            return None
        self._cleared.add(id)
        self._added_unread -= not unread.remote
        read = replace(unread, read=True, read_at=iso(self.now))
        self._append(Cleared(read, reason))
        return read

    def keep_within_limits(self) -> None:
        """Other hubs' notifications and agents never push out this one's."""
        board = self._board
        unread = len(board.unread) - board.remote_unread + self._added_unread
        self.overflow = max(0, unread - self._settings.notifications.max_unread)
        if self.overflow:
            oldest_first = chain(board.unread.values(), self._raised.values())
            own = (n.id for n in oldest_first if not n.remote and n.id not in self._cleared)
            for id in list(islice(own, self.overflow)):
                self.clear(id, "overflow")
        staged = self.update.agents
        added = sum(key.startswith(POSTED) and key not in board.posted for key in staged)
        if (excess := len(board.posted) + added - MAX_POSTED_AGENTS) > 0:
            for key in list(islice((key for key in board.posted if key not in staged), excess)):
                self.remove(key)

    def _append(self, item: Item) -> None:
        self.update.feed.append((self._board.seq + len(self.update.feed) + 1, item))

    def _withdraw(self, key: str, state: State | None) -> None:
        self.deferred[key] = None
        staged = [raised for raised in self._raised.values() if raised.agent == key]
        for notification in self._board.unread_of(key) + staged:
            if outdates(state, notification):
                self.clear(notification.id, "withdrawn")

    def _has_witnesses(self, posted: Agent) -> bool:
        """Whether this is only a word from an agent that is listed already, through its hooks."""
        return bool(posted.session_id) and posted.session_id in self._board.witnessed

    def _throttle(self, event: Event) -> bool:
        key = throttle_key(event)
        window = self._settings.notifications.throttle
        age = 0.0 if key in self.newly_throttled else self.now - self._throttled.get(key, -window)
        if 0 <= age < window:
            return True
        self.newly_throttled.add(key)
        return False
