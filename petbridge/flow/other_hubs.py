"""Helpers shared by the two ways of mirroring another hub: the MQTT broker and an SSH link."""

import secrets
import sqlite3

from msgspec.structs import replace

from petbridge.core.agents import Agent, State
from petbridge.core.statuses import SILENCE
from petbridge.core.times import iso
from petbridge.store.database import get_fact, set_fact, transaction
from petbridge.store.history import History


def hub_id(db: sqlite3.Connection) -> str:
    """Returns an id that tells same-named hubs apart. It survives restarts, and is not secret."""
    if not get_fact(db, "fleet_id", ""):
        with transaction(db):
            set_fact(db, "fleet_id", secrets.token_hex(4))
    return get_fact(db, "fleet_id", "")


def unreachable(agent: Agent, last_heard: float) -> Agent:
    """Returns the agent marked unreachable, to be unlisted a day after its host was last heard."""
    expires = iso(last_heard + SILENCE)
    return replace(agent, state=State.UNREACHABLE, message="", tool="", since="", expires=expires)


def was_only_withdrawn(history: History, id: str) -> bool:
    """Whether another hub's notification was withdrawn here rather than read, so it may return."""
    known = history.notification(id)
    return bool(known and known.remote and history.cleared_reason(id) == "withdrawn")
