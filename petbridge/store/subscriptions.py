"""Browsers' subscriptions to Web Push. Each lasts only as long as the token that made it."""

from typing import NamedTuple

from petbridge.store.connection import Database


class Subscription(NamedTuple):
    endpoint: str
    p256dh: str
    auth: str


class Subscriptions:
    def __init__(self, db: Database) -> None:
        self._db = db

    def current(self) -> dict[str, Subscription]:
        """Returns the subscriptions, keyed by token id."""
        rows = self._db.execute("SELECT token, endpoint, p256dh, auth FROM subscriptions")
        return {token: Subscription(*rest) for token, *rest in rows}

    def put(self, token: str, subscription: Subscription) -> None:
        with self._db.transaction():
            self._db.execute(
                "REPLACE INTO subscriptions VALUES (?, ?, ?, ?)", (token, *subscription)
            )

    def remove(self, token: str) -> None:
        with self._db.transaction():
            self._db.execute("DELETE FROM subscriptions WHERE token = ?", (token,))
