"""`petbridge ack`."""

import click

from ding.errors import UserError
from petbridge import client
from petbridge.cli import listing
from petbridge.cli.named import complete_running, keys_if_any


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME_OR_ID]...", shell_complete=complete_running)
@click.option("--all", "everything", is_flag=True, help="Every unread notification.")
def command(names: tuple[str, ...], everything: bool) -> None:
    """Mark notifications as read: an agent's, or one by its id."""
    if everything == bool(names):
        raise click.UsageError("Give an agent's name or a notification's id, or else --all.")
    if everything:
        count = client.call("POST", "/notifications/ack-all")["count"]
    else:
        count = listing.mark_read(_ids_of(names))
    click.echo(f"Marked {count} as read.")


def _ids_of(names: tuple[str, ...]) -> set[str]:
    unread = listing.read_unread()
    ids = set()
    for name in names:
        keys = keys_if_any(name)
        own = {
            n["id"] for n in unread if name in (n["id"], n["task"]) or listing.owner_of(n) in keys
        }
        if not (own or keys):
            raise UserError(
                f"No agent or unread notification is called {name!r}. See `petbridge unread`."
            )
        ids |= own
    return ids
