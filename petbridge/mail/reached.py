"""Asking the hub which agents it can reach, for commands and tools that also work without one."""

from typing import Any

from ding.errors import UserError
from petbridge import client

PATIENCE = 2.0


def reached_by_hub() -> list[dict[str, Any]]:
    """Returns the rows of `GET /channels`. Empty if no hub answers."""
    try:
        return list(client.call("GET", "/channels", timeout=PATIENCE)["agents"])
    except UserError:
        return []


def require_unreserved(inbox: str) -> None:
    """Raises UserError if mail or a prompt waits for a running agent with this inbox name.

    Call this before starting a session, which would take the name from an agent that is only named
    after its folder.
    """
    if any(each["inbox"] == inbox and each.get("reserved") for each in reached_by_hub()):
        raise UserError(
            f"Another running agent is called {inbox}, and mail or a prompt waits for it. "
            "Choose another --name."
        )
