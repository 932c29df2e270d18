"""Answering an approval, for `approve`, `deny` and `top`."""

from urllib.parse import quote

import click

from ding.errors import UserError
from ding.text import visible
from petbridge import client
from petbridge.connectors.environment import inside_agent


def answer(id: str, verdict: str, surface: str, reason: str = "") -> str:
    """Gives a sentence that says what was decided."""
    if verdict == "allow" and (variable := inside_agent()):
        raise UserError(
            f"{variable} is set, so an agent is running this, and only a person may approve. "
            "Use a terminal of your own. Nothing was decided."
        )
    id = id.strip().lower()
    asked = next((a for a in client.call("GET", "/approvals")["approvals"] if a["id"] == id), None)
    if asked is None:
        raise UserError(
            f"No open approval has the id {id[:40]!r}: it may have been answered or withdrawn. "
            "Nothing was decided. `petbridge approvals` lists those that are open."
        )
    body = {"decision": verdict, "reason": reason, "surface": surface}
    client.call("POST", f"/approvals/{quote(id, safe='')}", body)
    done = "Allowed" if verdict == "allow" else "Denied"
    return visible(f"{done} {asked['tool']} for {asked['name']}.")


def _complete_id(_: click.Context, __: click.Parameter, begun: str) -> list[str]:
    try:
        approvals = client.call("GET", "/approvals", timeout=1)["approvals"]
    except UserError:
        return []
    return [approval["id"] for approval in approvals if approval["id"].startswith(begun)]


id_argument = click.argument("id", shell_complete=_complete_id)
