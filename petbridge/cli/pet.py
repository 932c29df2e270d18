"""`petbridge pet`."""

import contextlib
from pathlib import Path

import click

from ding.errors import UserError
from ding.paths import state_home
from ding.text import shorten, visible
from petbridge import client
from petbridge.cli.output import Styled, json_option, print_json, print_table
from petbridge.pets.library import Library
from petbridge.pets.package import Package, check_image, read_folder, read_zip
from petbridge.settings.effective import effective_table

market_option = click.option(
    "--market",
    metavar="URL",
    default="https://codex-pets.net",
    envvar="PETBRIDGE_MARKET",
    show_default=True,
    show_envvar=True,
    help="The market's address.",
)


@click.group()
def command() -> None:
    """Show and choose the desk pet."""


@command.command()
@click.option(
    "--size",
    type=click.IntRange(48, 768),
    default=128,
    show_default=True,
    help="The pet's width in pixels.",
)
def show(size: int) -> None:
    """Put the pet on the desktop, until Ctrl-C.

    Drag it to move it. A click marks what it says as read; a right click offers to close it.
    """
    try:
        from petbridge.pets.overlay import run_overlay
    except ImportError as error:
        raise UserError(
            f"The desktop pet needs Qt ({error}). Install petbridge with its `overlay` extra, or "
            "open the hub's page /pet, which shows the same pet."
        ) from None
    run_overlay(state_home(), size)


@command.command()
@json_option
def ls(as_json: bool) -> None:
    """List the pets here, with those in UniPet's and Codex's folders."""
    library = _library()
    wanted = library.wanted()
    pets = [
        {
            "id": entry.id,
            "displayName": entry.manifest.name if entry.manifest else "",
            "description": entry.manifest.description if entry.manifest else "",
            "origin": entry.origin,
            "folder": str(entry.folder),
            "current": entry.id == wanted,
            "problem": entry.problem or None,
        }
        for entry in library.entries()
    ]
    if as_json:
        return print_json(pets)
    rows = (
        (
            Styled("*" if pet["current"] else "", "green"),
            *(str(pet[key]) for key in ("id", "displayName", "origin")),
            Styled(str(pet["problem"]), "red")
            if pet["problem"]
            else shorten(str(pet["description"]), 70),
        )
        for pet in pets
    )
    return print_table(("", "id", "name", "from", "about"), rows)


@command.command()
@click.argument("pet")
@market_option
def use(pet: str, market: str) -> None:
    """Switch to PET: an id from `ls`, or anything that `install` takes."""
    library = _library()
    if any(entry.id == pet.lower() for entry in library.entries()):
        check_image(read_folder(library.find(pet).folder))
    else:
        pet = _install(library, pet, market)
    _switch(library, pet)


@command.command()
@click.argument("source")
@click.option("--use", "then_use", is_flag=True, help="Switch to it too.")
@market_option
def install(source: str, then_use: bool, market: str) -> None:
    """Install a pet from a folder, a zip, or the market (an id, or its page's address)."""
    library = _library()
    id = _install(library, source, market)
    if then_use:
        _switch(library, id)
    else:
        _tell_hub()


@command.command()
@click.argument("id")
def remove(id: str) -> None:
    """Delete a pet that `install` added."""
    click.echo(f"Removed {_library().remove(id)}.")
    _tell_hub()


@command.command()
@click.argument("words", nargs=-1)
@click.option("--sort", type=click.Choice(["new", "popular", "views"]), default="popular")
@click.option("--page", type=click.IntRange(1), default=1)
@click.option("--limit", type=click.IntRange(1, 50), default=20, help="Pets on a page.")
@market_option
@json_option
def search(
    words: tuple[str, ...], sort: str, page: int, limit: int, market: str, as_json: bool
) -> None:
    """Look for pets in the market."""
    from petbridge.pets.market import search

    pets = search(market, " ".join(words), page, limit, sort)
    if as_json:
        print_json(pets)
    elif pets:
        rows = (
            [shorten(text or "", 70) for text in (pet.id, pet.display_name, pet.description)]
            for pet in pets
        )
        print_table(("id", "name", "about"), rows)
    else:
        click.echo("The market has no pet that matches.")


def _library() -> Library:
    home = state_home()
    return Library(home, effective_table(home, "pet").get("name") or "")


def _install(library: Library, source: str, market: str) -> str:
    package = _fetch(source, market)
    installed = {entry.id for entry in library.entries() if entry.origin == "installed"}
    id = library.install(package)
    replaced = ", in place of the pet that had this id" if id in installed else ""
    click.echo(f"Installed {visible(package.manifest.name)} as {id}{replaced}.")
    return id


def _fetch(source: str, market: str) -> Package:
    path = Path(source)
    if path.is_dir():
        return read_folder(path)
    if path.is_file():
        return read_folder(path.parent) if path.name == "pet.json" else read_zip(path)
    from petbridge.pets.market import download, market_id

    if id := market_id(source):
        return download(market, id)
    raise UserError(f"{visible(source)} is not a folder, a zip or a market id.")


def _switch(library: Library, id: str) -> None:
    manifest = library.find(id).manifest
    library.choose(manifest.id)
    _tell_hub()
    click.echo(f"The pet is now {visible(manifest.name)}.")


def _tell_hub() -> None:
    with contextlib.suppress(client.HubDown):
        client.call("POST", "/pet/reload")
