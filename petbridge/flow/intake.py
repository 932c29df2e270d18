"""The one way to change the published state: stage, commit, then publish."""

import sqlite3
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from petbridge.core.events import Event, Posted, normalise, redact
from petbridge.core.notifications import Notification, deferral_key
from petbridge.core.untrusted import checked
from petbridge.core.updates import Update
from petbridge.flow.board import Board
from petbridge.flow.change import Change
from petbridge.flow.signals import Signal
from petbridge.settings.config import Settings
from petbridge.store.database import get_fact, set_fact, transaction

MAX_THROTTLED = 10_000

Listener = Callable[[Update], None]


class Intake:
    def __init__(self, db: sqlite3.Connection, board: Board, settings: Settings) -> None:
        self.clock: Callable[[], float] = time.time
        # Called inside each transaction, so that their writes commit or roll back with it.
        self.before_commit: list[Listener] = []
        # Called after each transaction is committed and published. They must not raise.
        self.after_commit: list[Listener] = []
        # By `deferral_key`, the notifications whose grace has not passed yet.
        self.deferred = {deferral_key(waiting): waiting for waiting in board.history.deferred()}
        self.deferred_changed = Signal()
        self.overflowed = get_fact(db, "unread_overflow", 0)
        self._db = db
        self._board = board
        self._settings = settings
        self._throttled: OrderedDict[int, float] = OrderedDict()

    @contextmanager
    def change(self, at: float | None = None) -> Iterator[Change]:
        """A transaction: never await inside. After a StorageError, nothing has changed.

        `at` backdates the change, as for a hook that waited in the spool.
        """
        now = self.clock() if at is None else at
        change = Change(self._board, self._settings, now, self._throttled, self.deferred)
        update = change.update
        with transaction(self._db):
            yield change
            self._save(change)
        self._remember(change)
        if update.feed or update.agents or update.requests:
            self._board.publish(update)
            for listener in self.after_commit:
                listener(update)

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        """Keeps `listener` in `after_commit` for the length of this block."""
        self.after_commit.append(listener)
        try:
            yield
        finally:
            self.after_commit.remove(listener)

    def read_event(self, body: Any) -> Event:
        """What a caller posted, as an event. Raises BadInput."""
        bridge = self._settings.bridge
        event = normalise(checked(body, Posted), self.clock(), bridge.max_message_chars)
        return replace(event, raw=redact(body)) if bridge.store_raw else event

    def post(
        self, bodies: Iterable[Any], sift: Callable[[Event], Event | None] = lambda event: event
    ) -> list[Event]:
        """Stores posted events in one transaction: all of them or none.

        `sift` returns the event to store, or None for a duplicate.
        """
        events = [self.read_event(body) for body in bodies]
        with self.change() as change:
            return [change.post(kept) if (kept := sift(e)) else e for e in events]

    def acknowledge(self, ids: Iterable[str]) -> list[Notification]:
        """Marks these notifications read. Returns those that were unread."""
        with self.change() as change:
            return [read for id in ids if (read := change.clear(id, "acknowledged"))]

    def report(self) -> dict[str, object]:
        problems = []
        unread = len(self._board.unread) - self._board.remote_unread
        if self.overflowed and unread >= self._settings.notifications.max_unread:
            problems.append(
                "Unread notifications are at max_unread, so the oldest are being marked read. "
                "Acknowledge them with `petbridge ack --all`."
            )
        return {
            "unreadOverflow": self.overflowed,
            "problems": problems,
        }

    def _save(self, change: Change) -> None:
        change.keep_within_limits()
        self._board.history.save(change.update, change.now)
        for key, waiting in change.deferred.items():
            if waiting or key in self.deferred:
                self._board.history.defer(key, waiting)
        if change.overflow:
            set_fact(self._db, "unread_overflow", self.overflowed + change.overflow)
        for listener in self.before_commit:
            listener(change.update)

    def _remember(self, change: Change) -> None:
        self.overflowed += change.overflow
        for key, waiting in change.deferred.items():
            if waiting:
                self.deferred[key] = waiting
                self.deferred_changed.fire()
            else:
                self.deferred.pop(key, None)
        for throttled in change.newly_throttled:
            self._throttled[throttled] = change.now
            self._throttled.move_to_end(throttled)
        while len(self._throttled) > MAX_THROTTLED:
            self._throttled.popitem(last=False)
