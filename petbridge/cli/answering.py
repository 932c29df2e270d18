"""Answering a request, for `answer`, `approve`, `deny` and `top`."""

from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import quote

import click

from ding.errors import UserError
from ding.text import visible
from petbridge import client
from petbridge.cli.named import keys_if_any
from petbridge.connectors.environment import inside_agent

_Command = Callable[..., None]

_DONE = {"allow": "Allowed", "deny": "Denied"}
_DONE_WITH_A_PLAN = {"allow": "Approved", "deny": "Sent back"}


def answer_request(
    id: str,
    answers: Sequence[list[str] | str],
    surface: str,
    reason: str = "",
    *,
    decline: bool = False,
) -> str:
    """Answer a request of any kind. Returns a sentence that says what was done."""
    _refuse_an_agent("answer")
    asked = _find("request", id)
    body = {"answers": answers, "decline": decline, "reason": reason, "surface": surface}
    client.call("POST", f"/requests/{quote(asked['id'], safe='')}", body)
    kind, name = asked["kind"], asked["name"]
    if kind not in ("permission", "plan"):
        return visible(f"{'Declined' if decline else 'Answered'} {name}'s {kind}.")
    verdict = "deny" if decline else str(answers[0]).strip().lower()
    if kind == "plan":
        return visible(f"{_DONE_WITH_A_PLAN[verdict]} {name}'s plan.")
    return _decided(asked, verdict)


def decide(id: str, verdict: str, surface: str, reason: str = "") -> str:
    """Allow or deny a permission request. Returns a sentence that says what was decided."""
    if verdict == "allow":
        _refuse_an_agent("approve")
    asked = _find("approval", id)
    body = {"decision": verdict, "reason": reason, "surface": surface}
    client.call("POST", f"/approvals/{quote(asked['id'], safe='')}", body)
    return _decided(asked, verdict)


def list_open(what: str) -> list[dict[str, Any]]:
    """List the open requests or approvals: `what` is "request" or "approval".

    This is for shell completion, so it has a short timeout and returns [] on an error.
    """
    try:
        return list(client.call("GET", f"/{what}s", timeout=1)[f"{what}s"])
    except UserError:
        return []


def id_argument(what: str) -> Callable[[_Command], _Command]:
    def complete(_: click.Context, __: click.Parameter, begun: str) -> list[str]:
        return [asked["id"] for asked in list_open(what) if asked["id"].startswith(begun)]

    return click.argument("id", shell_complete=complete)


def _refuse_an_agent(verb: str) -> None:
    if variable := inside_agent():
        raise UserError(
            f"{variable} is set, so an agent is running this, and only a person may {verb}. "
            "Use a terminal of your own. Nothing was decided."
        )


def _find(what: str, id: str) -> dict[str, Any]:
    """Find an open request by its id, or by the name of an agent that has only one open."""
    id, listed = id.strip(), client.call("GET", f"/{what}s")[f"{what}s"]
    found = [asked for asked in listed if asked["id"] == id.lower()]
    if not found and (keys := keys_if_any(id)):
        found = [asked for asked in listed if asked["agent"] in keys]
    if len(found) > 1:
        ids = ", ".join(asked["id"] for asked in found)
        raise UserError(
            f"{id} has {len(found)} open {what}s. Give one's id: {ids}. Nothing was decided."
        )
    if found:
        return dict(found[0])
    raise UserError(
        f"No open {what} has the id {id[:40]!r}, or is from an agent of that name: it may have "
        f"been answered or withdrawn. Nothing was decided. "
        f"`petbridge {what}s` lists those that are open."
    )


def _decided(asked: dict[str, Any], verdict: str) -> str:
    return visible(f"{_DONE[verdict]} {asked['tool']} for {asked['name']}.")
