"""This hub's id, which tells hubs of the same name apart."""

import secrets
import sqlite3

from petbridge.store.database import get_fact, set_fact, transaction


def hub_id(db: sqlite3.Connection) -> str:
    """The id survives restarts, and is not secret."""
    if not get_fact(db, "fleet_id", ""):
        with transaction(db):
            set_fact(db, "fleet_id", secrets.token_hex(4))
    return get_fact(db, "fleet_id", "")
