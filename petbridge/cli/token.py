"""`petbridge token`."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

import click

from ding.errors import UserError
from ding.paths import state_home
from petbridge import client
from petbridge.cli.output import json_option, print_json, print_table

if TYPE_CHECKING:
    from petbridge.store.tokens import Tokens

SCOPES = ("emit", "read", "operator")


@click.group()
def command() -> None:
    """Create, list and revoke access tokens. This works with or without a running hub."""


def _split_scopes(_context: click.Context, _option: object, given: tuple[str, ...]) -> list[str]:
    scopes = list(dict.fromkeys(s.strip().lower() for text in given for s in text.split(",")))
    if unknown := [scope for scope in scopes if scope not in SCOPES]:
        raise click.BadParameter(f"{unknown[0]!r} is not one of {', '.join(SCOPES)}.")
    return scopes


@command.command()
@click.argument("name", default="")
@click.option(
    "--scope",
    "scopes",
    multiple=True,
    required=True,
    callback=_split_scopes,
    metavar="emit|read|operator",
    help="emit posts events; read also acknowledges; operator may do all. Repeat it for several.",
)
@json_option
def create(name: str, scopes: list[str], as_json: bool) -> None:
    """Make a token and print it. It cannot be shown again."""
    try:
        reply = client.call("POST", "/tokens", {"name": name, "scopes": scopes})
        token, secret = reply["token"], reply["secret"]
    except client.HubDown:
        with _without_hub() as tokens:
            made, secret = tokens.create(name, scopes)
        token = _plain(made)
    if as_json:
        print_json(token | {"secret": secret})
    else:
        click.echo(secret)
        click.echo(f"Keep it now. To end it: petbridge token revoke {token['id']}", err=True)


@command.command()
@json_option
def ls(as_json: bool) -> None:
    """List the tokens."""
    try:
        found = client.call("GET", "/tokens")["tokens"]
    except client.HubDown:
        with _without_hub() as tokens:
            found = _plain(tokens.all())
    if as_json:
        print_json(found)
    elif found:
        rows = ([t["id"], t["name"], ",".join(t["scopes"]), t["created"][:10]] for t in found)
        print_table(["id", "name", "scopes", "created"], rows)
    else:
        click.echo("No tokens. Make one with `petbridge token create NAME --scope read`.")


@command.command()
@click.argument("token", metavar="ID_OR_NAME")
def revoke(token: str) -> None:
    """Revoke a token, and end the streams that it has open."""
    try:
        revoked = client.call("POST", "/tokens/revoke", {"token": token})["tokens"][0]["id"]
    except client.HubDown:
        with _without_hub() as tokens:
            revoked = tokens.revoke(token).id
    click.echo(f"Revoked {revoked}.")


@contextmanager
def _without_hub() -> Iterator["Tokens"]:
    """Open the token store under the hub's lock, so that no hub holds a stale copy in memory."""
    from petbridge.core.access import Refusal
    from petbridge.store.database import DATABASE_NAME, StorageError, open_database
    from petbridge.store.lock import HubLock
    from petbridge.store.tokens import Tokens

    home = state_home()
    with closing(HubLock(home)), closing(open_database(home / DATABASE_NAME)) as db:
        try:
            yield Tokens(db)
        except (Refusal, StorageError) as error:
            raise UserError(str(error)) from None


def _plain(value: object) -> Any:
    import msgspec

    return msgspec.to_builtins(value)
