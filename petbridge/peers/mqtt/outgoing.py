"""This hub's own snapshots, and which of them have changed since they were sent."""

from petbridge.core.events import Event
from petbridge.core.keys import REMOTE
from petbridge.core.notifications import Notification
from petbridge.core.updates import Update
from petbridge.flow.context import Context
from petbridge.peers.mqtt import topics
from petbridge.peers.mqtt.incoming import Incoming


class Outgoing:
    """Created for each connection with every snapshot due, since the broker may have lost them."""

    def __init__(self, context: Context, incoming: Incoming) -> None:
        self.acks_due = True
        self._context = context
        self._incoming = incoming
        self._due = {topics.AGENTS, *topics.UNREAD}
        self._sent_acks: list[str] | None = None
        self._pages: dict[str, dict[str, Notification]] = {page: {} for page in topics.UNREAD}
        for id, unread in context.board.unread.items():
            if not unread.remote:
                self._pages[topics.page_of(id)][id] = unread

    def note(self, update: Update) -> None:
        if any(not key.startswith(REMOTE) for key in update.agents):
            self._due.add(topics.AGENTS)
        for _, item in update.feed:
            if isinstance(item, Event):
                continue
            notification = item if isinstance(item, Notification) else item.notification
            if notification.remote:
                self.acks_due |= notification.read
                continue
            page = topics.page_of(notification.id)
            self._due.add(page)
            if notification.read:
                del self._pages[page][notification.id]
            else:
                self._pages[page][notification.id] = notification

    def take(self) -> dict[str, bytes]:
        """Returns the snapshots that are due, keyed by topic part, and marks them as sent."""
        board, now = self._context.board, self._context.intake.clock()
        due = {part: self._items(part) for part in sorted(self._due)}
        if self.acks_due and (acks := self._incoming.pending_acks()) != self._sent_acks:
            self._sent_acks = acks
            due[topics.ACKS] = list(acks)
        self._due.clear()
        self.acks_due = False
        return {part: topics.encode_snapshot(items, board.seq, now) for part, items in due.items()}

    def _items(self, part: str) -> list[object]:
        if part != topics.AGENTS:
            return list(self._pages[part].values())
        return [a for key, a in self._context.board.agents.items() if not key.startswith(REMOTE)]
