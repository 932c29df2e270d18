"""`petbridge tail`."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

import click

from ding.text import visible
from petbridge import client
from petbridge.cli.output import paint

RECONNECT_DELAY = 1.0
_COLOURS = {"needs-attention": "yellow", "error": "red", "completed": "green"}


@click.command()
@click.option("--once", is_flag=True, help="Print the last events and stop.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
def command(once: bool, as_json: bool) -> None:
    """Print the last 20 events, then each new one, until Ctrl-C."""
    with suppress(KeyboardInterrupt):
        for event in _events(once):
            click.echo(json.dumps(event) if as_json else _line(event))


def _events(once: bool) -> Iterator[dict[str, Any]]:
    """Yield the hub's events. After a restart of the hub, reconnect and miss none."""
    last_id, lost = None, False
    while True:
        try:
            for name, data, last_id in client.stream(last_id=last_id):  # noqa: B007, B020
                lost = False
                if name == "message":
                    yield data
                elif name == "ready" and once:
                    return
        except client.HubDown:
            if last_id is None:
                raise
            if not lost:
                click.echo("Lost the hub. Waiting for it to return ...", err=True)
            lost = True
            time.sleep(RECONNECT_DELAY)


def _line(event: dict[str, Any]) -> str:
    try:
        when = datetime.fromisoformat(event["time"]).astimezone().strftime("%H:%M:%S")
    except (ValueError, OverflowError):
        when = "--:--:--"
    who = " ".join(filter(None, (event["source"], event["task"])))
    status = paint(visible(event["status"]).ljust(15), _COLOURS.get(event["status"], ""))
    return f"{paint(when, 'dim')}  {visible(who):<24}  {status}  {visible(event['message'])}"
