"""`petbridge approve`."""

import click

from petbridge.cli.answering import decide, id_argument


@click.command()
@id_argument("approval")
def command(id: str) -> None:
    """Allow one permission request, once. `petbridge approvals` gives the ID."""
    click.echo(decide(id, "allow", "shell"))
