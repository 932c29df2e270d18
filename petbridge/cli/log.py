"""`petbridge log`."""

import shutil

import click

from petbridge import client
from petbridge.cli import turns
from petbridge.cli.named import Json, agent_path, complete_any, span, tell
from petbridge.cli.output import json_option, print_json, print_table
from petbridge.core.times import format_span


@click.command()
@click.argument("name", required=False, shell_complete=complete_any)
@click.option(
    "--since", default="1d", show_default=True, metavar="SPAN", callback=span, help="How far back."
)
@json_option
def command(name: str | None, since: float, as_json: bool) -> None:
    """What happened, at a glance and then turn by turn: for every agent, ended ones too, or one."""
    path = "/log" if name is None else agent_path(name, "/log")
    log = client.call("GET", f"{path}?since={since:.3f}", timeout=60)
    if log["truncated"]:
        tell(f"These are the newest {len(log['turns'])} turns. Name an agent to see older ones.")
    for host in log.get("unreached", ()):
        tell(f"{host} did not reply, so its turns are missing. See `petbridge host ls`.")
    if as_json:
        return print_json(log["turns"])
    _print_glance(log["agents"])
    width = max(40, shutil.get_terminal_size((160, 24)).columns)
    for turn in log["turns"]:
        turns.print_brief(turn, width)
    return tell("" if log["turns"] else f"No turn in the last {format_span(since)}.")


def _print_glance(agents: list[Json]) -> None:
    rows = [
        (
            each["name"],
            *(str(each[key] or "") for key in ("done", "failed", "toReview")),
            f"+{each['added']} -{each['removed']}" if each["added"] or each["removed"] else "",
            f"{each['held']} held: {each['heldBecause']}" if each["held"] else "",
        )
        for each in agents
    ]
    if rows:
        print_table(("name", "done", "failed", "to review", "lines", ""), rows)
        click.echo()
