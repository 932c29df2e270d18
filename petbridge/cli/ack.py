"""`petbridge ack`."""

from urllib.parse import quote

import click

from ding.errors import UserError
from petbridge import client


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME_OR_ID]...")
@click.option("--all", "everything", is_flag=True, help="Every unread notification.")
def command(names: tuple[str, ...], everything: bool) -> None:
    """Mark notifications as read: an agent's, or one by its id."""
    if everything == bool(names):
        raise click.UsageError("Give an agent's name or a notification's id, or else --all.")
    if everything:
        count = client.call("POST", "/notifications/ack-all")["count"]
    else:
        ids = _ids_of(names)
        for id in ids:
            client.call("POST", f"/notifications/{quote(id, safe='')}/ack")
        count = len(ids)
    click.echo(f"Marked {count} as read.")


def _ids_of(names: tuple[str, ...]) -> set[str]:
    unread = client.call("GET", f"/notifications?limit={2**31}")["notifications"]
    agents = {agent["key"]: agent["name"] for agent in client.call("GET", "/agents")["agents"]}
    ids = set()
    for name in names:
        own = {n["id"] for n in unread if name in (n["id"], n["task"], agents.get(n["agent"]))}
        if not own and name not in agents.values():
            raise UserError(
                f"No agent or unread notification is called {name!r}. See `petbridge ls`."
            )
        ids |= own
    return ids
