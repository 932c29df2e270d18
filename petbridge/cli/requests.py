"""`petbridge requests`."""

import click

from petbridge import client
from petbridge.cli import request_text
from petbridge.cli.output import json_option, print_json


@click.command()
@click.option("--watch", is_flag=True, help="Print each as it opens and closes, until Ctrl-C.")
@json_option
def command(watch: bool, as_json: bool) -> None:
    """List all that agents wait for: permissions, questions, plans and menus.

    Answer one with `petbridge answer ID`.
    """
    if watch:
        return request_text.watch("request", "requests", None if as_json else request_text.describe)
    found = client.call("GET", "/requests")["requests"]
    if as_json:
        return print_json(found)
    return click.echo("\n".join(map(request_text.describe, found)) or "No request is waiting.")
