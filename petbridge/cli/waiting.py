"""Waiting on the hub for an outcome, across its restarts. For `prompt --wait` and `wait`."""

import math
import time

import click

from petbridge import client
from petbridge.cli.named import Json, span, tell

EXIT_STATUSES = {"done": 0, "waiting": 3, "pending": 124}
# Seconds for each long poll. The first is short, so that a held prompt is reported soon.
_FIRST_ROUND, _ROUND = 3.0, 25.0
_RETRY_SECONDS = 0.1

timeout_option = click.option(
    "--timeout", metavar="SPAN", callback=span, help="Give up after this long, such as 90s or 10m."
)


def deadline_after(timeout: float | None) -> float:
    return math.inf if timeout is None else time.monotonic() + timeout


def exit_status(result: Json) -> int:
    return EXIT_STATUSES.get(result["outcome"], 1)


def wait_for_outcome(name: str, path: str, deadline: float) -> Json:
    """Poll `path` for an outcome, which is `pending` at the deadline. Waits for a lost hub."""
    told, seconds = "", _FIRST_ROUND
    while True:
        wait = max(0, min(seconds, deadline - time.monotonic()))
        try:
            result: Json = client.call("GET", f"{path}?wait={wait:.3f}", timeout=wait + 30)
            seconds = _ROUND
        except (client.HubDown, client.HubRefused) as error:
            if isinstance(error, client.HubRefused) and error.status != 503:
                raise
            message = "The hub has gone. This goes on when `petbridge run` has started it again."
            result = {"ok": True, "name": name, "outcome": "pending", "message": message}
            time.sleep(min(wait, _RETRY_SECONDS))
        if result["outcome"] != "pending":
            return result
        if result["message"] != told:
            tell(told := result["message"])
        if time.monotonic() >= deadline:
            return result | {"message": f"Timed out waiting for {name}.", "reply": ""}
