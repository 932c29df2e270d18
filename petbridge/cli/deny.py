"""`petbridge deny`."""

import click

from petbridge.cli.answering import decide, id_argument


@click.command()
@id_argument("approval")
@click.option("--reason", default="", help="What the agent is told, up to 2000 characters.")
def command(id: str, reason: str) -> None:
    """Refuse one permission request. The agent goes on without it."""
    click.echo(decide(id, "deny", "shell", reason))
