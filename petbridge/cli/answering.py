"""Answering a request, for `answer`, `approve`, `deny` and `top`."""

from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import quote

import click

from ding.errors import UserError
from ding.text import visible
from petbridge import client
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
    """For a request of any kind. Gives a sentence that says what was done."""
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
    """For a permission alone. Gives a sentence that says what was decided."""
    if verdict == "allow":
        _refuse_an_agent("approve")
    asked = _find("approval", id)
    body = {"decision": verdict, "reason": reason, "surface": surface}
    client.call("POST", f"/approvals/{quote(asked['id'], safe='')}", body)
    return _decided(asked, verdict)


def open_ones(what: str) -> list[dict[str, Any]]:
    """For completion, which must be quick and silent. `what` is "request" or "approval"."""
    try:
        return list(client.call("GET", f"/{what}s", timeout=1)[f"{what}s"])
    except UserError:
        return []


def id_argument(what: str) -> Callable[[_Command], _Command]:
    def complete(_: click.Context, __: click.Parameter, begun: str) -> list[str]:
        return [asked["id"] for asked in open_ones(what) if asked["id"].startswith(begun)]

    return click.argument("id", shell_complete=complete)


def _refuse_an_agent(verb: str) -> None:
    if variable := inside_agent():
        raise UserError(
            f"{variable} is set, so an agent is running this, and only a person may {verb}. "
            "Use a terminal of your own. Nothing was decided."
        )


def _find(what: str, id: str) -> dict[str, Any]:
    id = id.strip().lower()
    for asked in client.call("GET", f"/{what}s")[f"{what}s"]:
        if asked["id"] == id:
            return dict(asked)
    raise UserError(
        f"No open {what} has the id {id[:40]!r}: it may have been answered or withdrawn. "
        f"Nothing was decided. `petbridge {what}s` lists those that are open."
    )


def _decided(asked: dict[str, Any], verdict: str) -> str:
    return visible(f"{_DONE[verdict]} {asked['tool']} for {asked['name']}.")
