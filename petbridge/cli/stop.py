"""`petbridge stop`."""

import sys

import click

from ding.text import visible
from petbridge import client
from petbridge.cli.named import SLOW_SECONDS, Json, agent_path, complete_any, tell
from petbridge.cli.output import json_option, print_json
from petbridge.client.starting import stop_hub


@click.command()
@click.argument("names", metavar="[NAME]...", nargs=-1, shell_complete=complete_any)
@click.option("--hub", is_flag=True, help="End the hub. Agents that are not named go on.")
@json_option
def command(names: tuple[str, ...], hub: bool, as_json: bool) -> None:
    """End agents, which `resume` can bring back, or the hub."""
    if not (names or hub):
        raise click.UsageError("Give a NAME, or --hub.")
    results: list[Json] = []
    for name in dict.fromkeys(names):
        try:
            done = client.call("POST", agent_path(name, "/stop"), timeout=SLOW_SECONDS)
        except client.HubRefused as error:
            done = {"ok": False, "name": name, "message": str(error)}
            tell(f"Error: {error}")
        results.append(done)
        if done["ok"] and not as_json:
            click.echo(visible(f"Stopped {done['name']}."))
    if hub:
        results.append({"ok": True, "hub": True, "wasRunning": (was_running := stop_hub())})
        if not as_json:
            click.echo("Stopped the hub." if was_running else "No hub was running.")
    if as_json:
        print_json(results)
    sys.exit(not all(result["ok"] for result in results))
