"""Access tokens. Only their digests are stored."""

import hashlib
import hmac
import secrets
import sqlite3
import time
from collections.abc import Callable, Iterable

from petbridge.core.access import Refusal, Scope, Token
from petbridge.core.times import iso
from petbridge.store.database import transaction

MAX_TOKENS = 500
MAX_NAME = 64


def digest(secret: str) -> bytes:
    """No salt or stretching: a token is 256 random bits, not a password."""
    return hashlib.sha256(secret.encode(errors="replace")).digest()


class Tokens:
    def __init__(self, db: sqlite3.Connection) -> None:
        # By token id, what to call when it is revoked.
        self.on_revoke: dict[str, set[Callable[[], None]]] = {}
        self._db = db
        self._known = {
            id: (Token(id, name, tuple(map(Scope, scopes.split())), created), stored)
            for id, name, scopes, created, stored in db.execute("SELECT * FROM tokens")
        }

    def all(self) -> list[Token]:
        return sorted((token for token, _ in self._known.values()), key=lambda t: t.created)

    def create(self, name: str, scopes: Iterable[str]) -> tuple[Token, str]:
        """Returns the new token and its secret. The secret cannot be retrieved later."""
        if len(self._known) >= MAX_TOKENS:
            raise Refusal(409, "too_many", f"There are {MAX_TOKENS} tokens already. Revoke some.")
        if len(name) > MAX_NAME or not name.isprintable():
            raise Refusal(400, "bad_request", f"A name is at most {MAX_NAME} printable characters.")
        granted = tuple(map(Scope, dict.fromkeys(scopes)))
        token = Token(secrets.token_hex(4), name, granted, iso(time.time()))
        secret = f"pb_{token.id}_{secrets.token_hex(32)}"
        row = (token.id, name, " ".join(token.scopes), token.created, digest(secret))
        with transaction(self._db):
            self._db.execute("INSERT INTO tokens VALUES (?, ?, ?, ?, ?)", row)
        self._known[token.id] = token, digest(secret)
        return token, secret

    def find(self, secret: str) -> Token | None:
        token, stored = self._known.get(secret[3:11], (None, b""))
        return token if hmac.compare_digest(stored, digest(secret)) else None

    def revoke(self, id_or_name: str) -> Token:
        matches = [token for token in self.all() if id_or_name in (token.id, token.name)]
        # `dashboard` also names `dashboard (Safari on iPhone)`.
        matches = matches or [t for t in self.all() if t.name.startswith(f"{id_or_name} (")]
        if not matches:
            raise Refusal(
                404, "not_found", "No token has that id or name. See `petbridge token ls`."
            )
        if len(matches) > 1:
            raise Refusal(409, "ambiguous", "Several tokens have that name. Give the id of one.")
        (token,) = matches
        with transaction(self._db):
            self._db.execute("DELETE FROM tokens WHERE id = ?", (token.id,))
        del self._known[token.id]
        for end_request in self.on_revoke.pop(token.id, ()):
            end_request()
        return token
