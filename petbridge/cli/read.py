"""`petbridge read`."""

import click

from petbridge import client
from petbridge.cli import turns
from petbridge.cli.named import Json, agent_path, complete_any, print_content, tell
from petbridge.cli.output import json_option, print_json

# How many turns to search for the last reply, since some turns end without one.
_LOOK_BACK = 10


@click.command()
@click.argument("name", shell_complete=complete_any)
@click.option(
    "--turns",
    "count",
    type=click.IntRange(1, 5000),
    metavar="N",
    help="The last N turns, with their prompts and actions.",
)
@json_option
def command(name: str, count: int | None, as_json: bool) -> None:
    """Print an agent's last reply, even after it has ended."""
    found = _last(name, count or 1)
    if as_json:
        return print_json(found)
    if not found["turns"]:
        return tell(f"{found['name']} has had no turn yet, or its conversation is gone.")
    if count is None:
        return _print_last_reply(name, found["turns"][-1])
    for place, turn in enumerate(found["turns"]):
        click.echo("\n" * (place > 0), nl=False)
        turns.print_whole(turn)
    return None


def _last(name: str, count: int) -> Json:
    found: Json = client.call("GET", agent_path(name, f"/turns?count={count}"), timeout=60)
    return found


def _print_last_reply(name: str, latest: Json) -> None:
    if latest["outcome"] == "done" and latest["reply"]:
        return print_content(latest["reply"])
    how = {
        "done": "ended without a reply",
        "unfinished": "is still going",
        "interrupted": "was interrupted",
    }.get(latest["outcome"], f"failed: {latest['error'].rstrip('.')}")
    done = [t for t in _last(name, _LOOK_BACK)["turns"] if t["outcome"] == "done" and t["reply"]]
    which = "This is the reply before it." if done else "`--turns 1` shows what it has done."
    tell(f"The last turn of {latest['name']} {how}. {which}")
    return print_content(done[-1]["reply"] if done else "")
