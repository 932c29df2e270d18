"""What the broker's mirror and a link's have in common."""

import secrets
import sqlite3

from msgspec.structs import replace

from petbridge.core.agents import Agent, State
from petbridge.core.statuses import SILENCE
from petbridge.core.times import iso
from petbridge.store.database import get_fact, set_fact, transaction
from petbridge.store.history import History


def hub_id(db: sqlite3.Connection) -> str:
    """Tells this hub from one with the same name. It is kept across restarts, and is no secret."""
    if not get_fact(db, "fleet_id", ""):
        with transaction(db):
            set_fact(db, "fleet_id", secrets.token_hex(4))
    return get_fact(db, "fleet_id", "")


def unreachable(agent: Agent, last_heard: float) -> Agent:
    """An agent whose host is lost. It leaves the listings after a day."""
    expires = iso(last_heard + SILENCE)
    return replace(agent, state=State.UNREACHABLE, message="", tool="", since="", expires=expires)


def was_only_withdrawn(history: History, id: str) -> bool:
    """Whether another hub's notification left this board unseen, so that it may come back."""
    known = history.notification(id)
    return bool(known and known.remote and history.cleared_reason(id) == "withdrawn")
