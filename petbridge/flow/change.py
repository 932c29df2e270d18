"""One transaction's changes, staged on top of the board until they are committed."""

import uuid
from collections.abc import Mapping, Sequence
from itertools import chain, islice

from msgspec import UNSET
from msgspec.structs import replace

from petbridge.core.agents import Agent, State
from petbridge.core.events import Event
from petbridge.core.ids import new_id
from petbridge.core.keys import POSTED
from petbridge.core.notifications import (
    Cleared,
    Notification,
    Reason,
    agent_of,
    deferral_key,
    has_moved,
    notification_for,
    notifies,
    outdates,
    throttle_key,
)
from petbridge.core.requests import REMINDED, Move, Phase, Request
from petbridge.core.statuses import STATUS_OF_STATE, event_about, posted_agent, posted_key
from petbridge.core.times import iso
from petbridge.core.updates import Item, Update
from petbridge.flow.board import Board
from petbridge.settings.config import Settings

# The cap on agents created by posted events. Beyond it, the one silent longest is unlisted.
MAX_POSTED_AGENTS = 1000


class Change:
    def __init__(
        self,
        board: Board,
        settings: Settings,
        now: float,
        throttled: dict[int, float],
        deferred: Mapping[str, Notification],
    ) -> None:
        self.now = now
        self.update = Update()
        # By `deferral_key`: a notification to raise after its grace, or None to raise none.
        self.deferred: dict[str, Notification | None] = {}
        self.newly_throttled: set[int] = set()
        self.overflow = 0
        self._board = board
        self._settings = settings
        self._throttled = throttled
        self._already_deferred = deferred
        self._events: dict[str, Event] = {}
        self._raised: dict[str, Notification] = {}
        self._cleared: set[str] = set()
        self._added_unread = 0

    def agent(self, key: str) -> Agent | None:
        staged = self.update.agents
        return staged[key] if key in staged else self._board.agents.get(key)

    def post(self, event: Event) -> Event:
        """Adds a posted event by codex-pet-bridge's rules. A repeated id returns the first copy."""
        if first := self._events.get(event.id) or self._board.history.event(event.id):
            return first
        self.record(event)
        if event.type == "SessionEnd":
            self.remove(posted_key(event))
        elif (agent := posted_agent(event, self.now)) and not self._has_witnesses(agent):
            if event.task or event.session_id:
                self._withdraw_posted_wait(agent)
            self.put(agent)
        if notifies(event, self._settings.notifications.statuses) and not self._throttle(event):
            self.notify(notification_for(event, new_id(self.now), self._settings.bridge.name))
        return event

    def observe(
        self,
        agent: Agent,
        cause: str,
        status: str = "",
        *,
        quiet: bool = False,
        is_loading: bool = False,
        requests: Sequence[Request] | None = None,
    ) -> None:
        """Stages an agent's state from witnesses or a task, and the resulting notifications.

        The feed gets an event of type `cause` if the agent `has_moved`, or if `status` is given.
        With `quiet`, outdated notifications are withdrawn but no new one is raised. `requests`
        replaces the agent's open requests; without it, they stay as listed. An agent that
        `is_loading` is listed as working, but has done nothing that outdates its last result.
        """
        is_move = has_moved(self.agent(agent.key), agent)
        self.put(agent)
        if requests is None:
            requests = self._board.requests_of(agent.key)
        awaited = self._list_requests(agent, requests)
        if is_move or status or awaited:
            event = event_about(agent, cause, status, self.now)
            self.record(event)
        self._withdraw(agent.key, State.IDLE if is_loading else agent.state, is_move=is_move)
        if quiet or not (is_move or awaited):
            return
        alert = replace(event, status=STATUS_OF_STATE[agent.state])
        if not notifies(alert, self._settings.notifications.statuses):
            return

        def notification() -> Notification:
            return notification_for(alert, new_id(self.now), self._settings.bridge.name, agent.key)

        if agent.state is not State.WAITING:
            self.notify(notification())
        elif not requests:
            self.deferred[agent.key] = notification()
        told = {earlier.request for earlier in self._board.unread_of(agent.key)}
        for request in awaited:
            if request.id not in told:
                message = request.summary(agent.name) or alert.message
                linked = replace(notification(), request=request.id, message=message)
                # An agent sends a reminder only once it has waited, so that needs no grace.
                if request.subject == REMINDED:
                    self.notify(linked)
                else:
                    self.deferred[request.id] = linked

    def remove(self, key: str, cause: str = "") -> None:
        """Unlists an agent. With a `cause`, the feed gets an `idle` event of that type."""
        if agent := self.agent(key):
            self.update.agents[key] = None
            self._board.history.mark_timeline(key, None, self.now)
            if cause:
                left = replace(agent, state=State.IDLE, message=f"{agent.name} left", tool="")
                self.record(event_about(left, cause, "", self.now))
            self._list_requests(agent, ())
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
        """Raise a notification. The caller must ensure that it is not already unread."""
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

    def restore(self, id: str) -> Notification | None:
        """Marks a local notification unread again, unless it has become outdated since it was read.

        It comes back under a new id, because readers of the feed have seen the old id cleared.
        """
        history, new = self._board.history, str(uuid.uuid5(uuid.NAMESPACE_OID, id))
        read = history.notification(id) if history.cleared_reason(id) == "acknowledged" else None
        if read is None or read.remote or new in self._raised or history.notification(new):
            return None
        if read.request and read.request not in self._board.requests:
            return None
        agent = self.agent(read.agent)
        moved_on = agent is None or STATUS_OF_STATE.get(agent.state) != read.status
        if read.agent and moved_on and outdates(agent.state if agent else None, read):
            return None
        self.notify(unread := replace(read, id=new, read=False, read_at=UNSET, restored=True))
        return unread

    def keep_within_limits(self) -> None:
        """Drops the oldest notifications and posted agents over the caps, never remote ones."""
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

    def _list_requests(self, agent: Agent, requests: Sequence[Request]) -> list[Request]:
        """Replaces the agent's open requests. Returns those that it has just begun to wait for."""
        listed = {old.id: old for old in self._board.requests_of(agent.key)}
        move = Move.AGENT_WAITS if agent.state is State.WAITING else Move.AGENT_WORKS
        awaited = []
        for request in requests:
            old = listed.pop(request.id, request)
            before = replace(request, phase=old.phase, answerable=old.answerable)
            new = before.after(move) or before
            if new != self._board.requests.get(new.id):
                self.update.requests[new.id] = new
            if new.phase is Phase.WAITING is not old.phase:
                awaited.append(new)
        self.update.requests.update(dict.fromkeys(listed))
        return awaited

    def _withdraw(self, key: str, state: State | None, *, is_move: bool = True) -> None:
        """Withdraws the agent's outdated notifications, both raised and deferred."""

        def is_over(notification: Notification) -> bool:
            if not (id := notification.request):
                return is_move and outdates(state, notification)
            request = self.update.requests.get(id, self._board.requests.get(id))
            return request is None or state is not State.WAITING

        for waiting in [*self._already_deferred.values(), *self.deferred.values()]:
            if waiting and waiting.agent == key and is_over(waiting):
                self.deferred[deferral_key(waiting)] = None
        staged = [raised for raised in self._raised.values() if raised.agent == key]
        for notification in filter(is_over, self._board.unread_of(key) + staged):
            self.clear(notification.id, "withdrawn")

    def _withdraw_posted_wait(self, agent: Agent) -> None:
        """Withdraws a posted task's needs-attention notifications once it resumes or ends."""
        old = self.agent(agent.key)
        if old and old.state is State.WAITING and agent.state not in (State.WAITING, State.IDLE):
            for each in [*self._board.unread.values(), *self._raised.values()]:
                is_own = not (each.remote or each.link) and agent_of(each) == agent.key
                if is_own and each.status == "needs-attention":
                    self.clear(each.id, "withdrawn")

    def _has_witnesses(self, posted: Agent) -> bool:
        """Whether the posted event is about an agent that its own hooks have listed already."""
        return bool(posted.session_id) and posted.session_id in self._board.witnessed

    def _throttle(self, event: Event) -> bool:
        key = throttle_key(event)
        window = self._settings.notifications.throttle
        age = 0.0 if key in self.newly_throttled else self.now - self._throttled.get(key, -window)
        if 0 <= age < window:
            return True
        self.newly_throttled.add(key)
        return False
