"""`petbridge approvals`."""

from datetime import datetime

import click

from petbridge import client
from petbridge.cli import request_text
from petbridge.cli.output import Styled, json_option, print_json, print_table
from petbridge.cli.request_text import Json, describe

NONE_OPEN = "No request is waiting for approval. `petbridge requests` lists those of every kind."


@click.command()
@click.option(
    "--watch",
    is_flag=True,
    help="Print each request until Ctrl-C. Meanwhile a hook that hides its dialog waits for you.",
)
@click.option("--decided", is_flag=True, help="List the last 200 decisions instead.")
@json_option
def command(watch: bool, decided: bool, as_json: bool) -> None:
    """List open permission requests. Answer one with `petbridge approve ID` or `deny ID`."""
    if watch and decided:
        raise click.UsageError("Give --watch or --decided, not both.")
    if watch:
        request_text.watch("approval", "permission requests", None if as_json else _describe)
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


def _describe(approval: Json) -> str:
    id = approval["id"]
    return describe(approval, f"petbridge approve {id}    petbridge deny {id}")


def _row(decided: Json) -> list[str | Styled]:
    when = datetime.fromisoformat(decided["time"]).astimezone().strftime("%Y-%m-%d %H:%M:%S")
    verdict = Styled(decided["verdict"], "green" if decided["verdict"] == "allow" else "red")
    return [when, decided["id"], decided["name"], decided["tool"], verdict, decided["surface"]]
