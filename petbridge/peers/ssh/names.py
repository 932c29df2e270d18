"""Local names for a far host's agents and requests, which cannot collide with this host's own."""

from petbridge.core.keys import LINKED
from petbridge.core.requests import request_id


def near_key(host: str, far_key: str) -> str:
    return f"{LINKED}{host}:{far_key}"


def split_key(key: str) -> tuple[str, str]:
    """Returns the host, and the agent's key on that host."""
    host, _, far_key = key.removeprefix(LINKED).partition(":")
    return host, far_key


def near_request(host: str, far_id: str) -> str:
    return request_id(f"{host} {far_id}".encode())


def address(name: str, host: str) -> str:
    return f"{name}@{host}"
