"""`petbridge usage`."""

import time
from contextlib import suppress

import click
import msgspec
from msgspec.structs import replace

from ding.paths import state_home
from petbridge import client
from petbridge.archive import usage
from petbridge.cli import archives
from petbridge.cli.named import tell
from petbridge.cli.output import json_option, print_json, print_table
from petbridge.cli.turns import amount
from petbridge.core.keys import project_of
from petbridge.core.times import epoch, local_time
from petbridge.core.usage import COUNTS, GROUPINGS, Row, merged


def _groupings(_: click.Context, __: click.Parameter, text: str) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(word.strip() for word in text.lower().split(",")))
    if not {*names} <= {*GROUPINGS}:
        raise click.BadParameter(f"expected {', '.join(GROUPINGS)}, or several with commas")
    return names


@click.command()
@archives.since_option
@click.option(
    "--by",
    default="day",
    show_default=True,
    metavar="day|agent|project|model",
    callback=_groupings,
    help="What a row is.",
)
@archives.here_option
@json_option
def command(since: float | None, by: tuple[str, ...], here: bool, as_json: bool) -> None:
    """Tokens and their cost, over all conversations on this machine and the linked hosts.

    The cost is an estimate at API prices, whatever your plan is. Days are local.
    """
    progress = archives.ProgressLine()
    try:
        report = usage.report(
            state_home(), time.time() - since if since else 0, by, progress.advance
        )
    finally:
        progress.clear()
    rows, path = report.rows, f"/usage?since={since or 0:.3f}&by={','.join(by)}"
    for host, reply in () if here else archives.from_hosts("GET", path):
        far = msgspec.convert(reply["rows"], list[Row])
        rows += [replace(row, agent=f"{row.agent}@{host}") if row.agent else row for row in far]
    rows = merged(rows)
    archives.tell_skipped(report.skipped)
    if as_json:
        return print_json(rows)
    if not rows:
        return tell("No conversation has tokens in that time.")
    total = merged(replace(row, **dict.fromkeys(by, "total")) for row in rows)
    print_table(
        (*by, "input", "output", "cache read", "cache write", "cost"),
        (_cells(row, by) for row in rows + total),
    )
    unpriced = (
        f" It leaves out {', '.join(total[0].unpriced)}, with no known price."
        if total[0].unpriced
        else ""
    )
    tell(f"The cost is an estimate at API prices.{unpriced}")
    return _print_windows(here)


def _cells(row: Row, by: tuple[str, ...]) -> list[str]:
    labels = [project_of(str(row.project)) if key == "project" else getattr(row, key) for key in by]
    cost = "unknown" if row.cost is None else f"${row.cost:,.2f}{'+' * bool(row.unpriced)}"
    return [*labels, *(amount(getattr(row, name)) for name in COUNTS), cost]


def _print_windows(here: bool) -> None:
    windows = []
    with suppress(client.HubDown):
        windows = client.call("GET", "/limits")["windows"]
    for host, reply in () if here else archives.from_hosts("GET", "/limits"):
        windows += [each | {"account": f"{each['account']} on {host}"} for each in reply["windows"]]
    rows = [
        (
            each["account"],
            each["window"],
            "" if each["percent"] is None else f"{each['percent']:.0f}%",
            local_time(epoch(each["resets"]), time.time()) if each["resets"] else "",
        )
        for each in windows
    ]
    if rows:
        click.echo()
        print_table(("account", "limit", "used", "resets"), rows)
