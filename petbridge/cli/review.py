"""`petbridge review`."""

import re

import click

from ding.text import visible
from petbridge import client
from petbridge.cli import patches
from petbridge.cli.named import WORK_SECONDS, Json, agent_path, caller, complete_any, tell
from petbridge.cli.output import json_option, paint, print_json


def _remarks(_: click.Context, __: click.Parameter, given: list[tuple[str, str]]) -> list[Json]:
    remarks = []
    for place, text in given:
        if not (match := re.fullmatch(r"(.+):([0-9]{1,9})", place.strip(), re.DOTALL)):
            raise click.BadParameter(
                f"expected FILE:LINE, such as src/app.py:12, not {place[:80]!r}"
            )
        remarks.append({"path": match[1], "line": int(match[2]), "text": text})
    return remarks


@click.command()
@click.argument("name", shell_complete=complete_any)
@click.option(
    "--on",
    "remarks",
    nargs=2,
    multiple=True,
    metavar="FILE:LINE TEXT",
    callback=_remarks,
    help="A comment on that line. FILE is from the top of the repository. Repeatable.",
)
@click.option("--ok", is_flag=True, help="Mark its work so far as reviewed.")
@click.option(
    "--by", default="", metavar="VENDOR", help="Have that vendor read the diff and comment."
)
@click.option("--keep", is_flag=True, help="Keep the comments, and send them later.")
@click.option("--list", "listing", is_flag=True, help="List the comments that are kept.")
@click.option("--drop", multiple=True, metavar="ID", help="Erase a kept comment. Repeatable.")
@patches.part_options
@json_option
def command(
    name: str,
    remarks: list[Json],
    ok: bool,
    by: str,
    keep: bool,
    listing: bool,
    drop: tuple[str, ...],
    turn: str,
    new: bool,
    as_json: bool,
) -> None:
    """Send an agent your comments on its work, and any that are kept, as one turn.

    That marks the work as reviewed, so `diff --new` then shows only what follows. The comments of
    --by are kept for you to read, drop or send.
    """
    only_keeps, through = by or keep or listing or drop, None
    if turn and (ok or not only_keeps):
        # Later turns have not been read, so they must stay new.
        route = agent_path(name, f"/diff?turn={turn}")
        through = client.call("GET", route, timeout=WORK_SECONDS)["diff"]["through"]
    body = {"comments": remarks, "by": by, "drop": drop, "turn": turn, "new": new} | caller()
    kept = client.call("POST", agent_path(name, "/comments"), body, timeout=WORK_SECONDS)
    if only_keeps and not ok:
        return print_json(kept) if as_json else _list(name, kept["comments"])
    sends = not only_keeps and (bool(remarks) or not ok)
    body = {"send": sends, "through": through} | caller()
    done = client.call("POST", agent_path(name, "/review"), body)
    if as_json:
        return print_json(done)
    if sends:
        return click.echo(
            visible(f"Queued {done['sent']} comment{'s' * (done['sent'] > 1)} for {done['name']}.")
        )
    return click.echo(visible(f"Marked the work of {done['name']} as reviewed."))


def _list(name: str, comments: list[Json]) -> None:
    for each in comments:
        place = f"{each['path']}:{each['line']}" if each["path"] else "on the whole"
        by = f"  from {each['by']}" if each["by"] else ""
        click.echo(f"{paint(each['id'], 'dim')}  {visible(place + by)}")
        if each["path"]:
            click.echo(paint(f"  > {visible(each['quote'].strip())}", "cyan"))
        click.echo("\n".join(f"  {visible(line)}" for line in each["text"].splitlines()))
    hint = f"`petbridge review {name}` sends these, and `--drop ID` erases one."
    tell(hint if comments else f"There is no comment for {name}.")
