"""Resolving a bare name to NAME@HOST, when no local inbox or session has that name."""

from pathlib import Path
from typing import Any

from ding.errors import UserError
from ding.mail.inbox import Inbox, is_name
from ding.paths import state_home
from ding.session import folder
from petbridge import client
from petbridge.core.keys import LINKED
from petbridge.mail.outbound import FAR
from petbridge.mail.reached import PATIENCE
from petbridge.settings.mail import own_name


def far_agents() -> list[dict[str, Any]]:
    """Returns the agents of linked hosts, as in `GET /agents`. Empty if no hub answers."""
    try:
        has_hosts = (state_home() / FAR).is_dir()
        agents = client.call("GET", "/agents", timeout=PATIENCE)["agents"] if has_hosts else []
    except UserError:
        return []
    return [agent for agent in agents if agent["key"].startswith(LINKED)]


def inbox_address(root: Path, name: str) -> str:
    if not is_name(name) or name == own_name() or Inbox(root, name).exists():
        return name
    return _only(name, [agent["mail"]["inbox"] for agent in far_agents() if agent["mail"]])


def session_address(name: str) -> str:
    if "@" in name or name in folder.session_names(state_home()):
        return name
    return _only(name, [agent["session"] for agent in far_agents() if agent["session"]])


def _only(name: str, addresses: list[str]) -> str:
    found = sorted({address for address in addresses if address.partition("@")[0] == name})
    if len(found) > 1:
        raise UserError(f"Several hosts have a {name}. Say which: {', '.join(found)}.")
    return found[0] if found else name
