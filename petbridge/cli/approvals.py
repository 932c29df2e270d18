"""`petbridge approvals`."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

import click

from ding.text import visible
from petbridge import client
from petbridge.cli.listing import Json
from petbridge.cli.output import Styled, json_option, paint, print_json, print_table
from petbridge.core.times import epoch, format_span

RECONNECT_DELAY = 1.0
NONE_OPEN = (
    "No request is waiting. One is held only while an approver is present, "
    "such as `petbridge approvals --watch` or `petbridge top`."
)


@click.command()
@click.option("--watch", is_flag=True, help="Be an approver: print each request until Ctrl-C.")
@click.option("--decided", is_flag=True, help="List the last 200 decisions instead.")
@json_option
def command(watch: bool, decided: bool, as_json: bool) -> None:
    """List open permission requests. Answer one with `petbridge approve ID` or `deny ID`."""
    if watch and decided:
        raise click.UsageError("Give --watch or --decided, not both.")
    if watch:
        with suppress(KeyboardInterrupt):
            for approval in _changes():
                click.echo(json.dumps(approval) if as_json else _describe(approval))
        return
    kind = "decisions" if decided else "approvals"
    found = client.call("GET", f"/{kind}")[kind]
    if as_json:
        print_json(found)
    elif not found:
        click.echo("Nothing has been decided yet." if decided else NONE_OPEN)
    elif decided:
        print_table(("time", "id", "name", "tool", "decision", "from"), map(_row, found))
    else:
        click.echo("\n".join(map(_describe, found)))


def _changes() -> Iterator[Json]:
    """Each approval as it opens and closes, across restarts of the hub."""
    ever_connected = False
    while True:
        shown: set[str] = set()
        connected = False
        try:
            for name, data, _ in client.stream("/stream?approver=shell"):
                if name == "ready":
                    connected = ever_connected = True
                    click.echo("Watching for permission requests. Ctrl-C stops.", err=True)
                for approval in {"ready": data.get("approvals"), "approval": [data]}.get(name, ()):
                    shown ^= {approval["id"]}
                    yield approval
        except client.HubDown:
            if not ever_connected:
                raise
            yield from ({"id": id, "gone": True} for id in shown)
            if connected:
                click.echo("Lost the hub. Waiting for it to return ...", err=True)
            time.sleep(RECONNECT_DELAY)


def _describe(approval: Json) -> str:
    id = approval["id"]
    if approval.get("gone"):
        return paint(f"{id}  closed\n", "dim")
    age = format_span(time.time() - epoch(approval["time"]))
    who = visible(f"{approval['name']} ({approval['source']}) asks to use {approval['tool']}")
    # Each quoted line starts with a bar, so that it cannot imitate petbridge's output.
    detail = "".join(f"  | {line}\n" for line in approval["detail"].split("\n"))
    how = paint(f"  petbridge approve {id}    petbridge deny {id}", "dim")
    return f"{paint(id, 'yellow')}  {who}, {age} ago\n{detail}{how}\n"


def _row(decided: Json) -> list[str | Styled]:
    when = datetime.fromisoformat(decided["time"]).astimezone().strftime("%Y-%m-%d %H:%M:%S")
    verdict = Styled(decided["verdict"], "green" if decided["verdict"] == "allow" else "red")
    return [when, decided["id"], decided["name"], decided["tool"], verdict, decided["surface"]]
