"""Printing an agent's or a task's patch: paged and coloured on a terminal, exact in a pipe."""

import base64
import codecs
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar
from urllib.parse import urlencode

import click

from ding.text import shorten, visible
from petbridge import client
from petbridge.cli.named import WORK_SECONDS, Json, tell
from petbridge.cli.output import json_option, paint, print_json

_COLOURS = {"+": "green", "-": "red", "@": "cyan", " ": ""}

F = TypeVar("F", bound=Callable[..., None])


def options(command: F) -> F:
    stat = click.option("--stat", is_flag=True, help="Only how much each file has changed.")
    return stat(json_option(click.argument("paths", metavar="[-- PATH...]", nargs=-1)(command)))


def _turn(_: click.Context, __: click.Parameter, text: str | None) -> str:
    if text is not None and not re.fullmatch(r"[0-9]{1,9}|last", text := text.strip().lower()):
        raise click.BadParameter("expected a turn's number, as `petbridge log` shows it, or `last`")
    return text or ""


def part_options(command: F) -> F:
    turn = click.option(
        "--turn", metavar="N|last", callback=_turn, help="Only that turn's changes."
    )
    return turn(
        click.option("--new", is_flag=True, help="Only what follows your last review.")(command)
    )


def show(
    route: str, paths: tuple[str, ...], stat: bool, as_json: bool, part: Json | None = None
) -> None:
    """Print a diff. `route` is the agent's or the task's path, and `part` selects what to show."""
    if as_json:
        if paths or stat:
            raise click.UsageError("--json gives the whole diff. Drop it, or --stat and the paths.")
        query = urlencode({key: value for key, value in (part or {}).items() if value})
        return print_json(client.call("GET", f"{route}/diff?{query}", timeout=WORK_SECONDS)["diff"])
    columns = min(max(shutil.get_terminal_size().columns, 20), 1000)
    asked = {"paths": paths, "stat": stat, "columns": columns, "binary": not sys.stdout.isatty()}
    asked |= part or {}
    first = _page(route, asked)
    if not first["data"]:
        tell(f"It has changed nothing{' there' if paths else ''}.")
    elif sys.stdout.isatty():
        # As git sets it: quit if it fits the screen, pass colours on, and leave the text there.
        os.environ.setdefault("LESS", "FRX")
        lines = _lines(_bytes(route, asked, first))
        click.echo_via_pager(map(_stat_line if stat else _patch_line, lines), color=True)
    else:
        for data in _bytes(route, asked, first):
            click.echo(data, nl=False)
    if first["ignored"]:
        names = shorten(", ".join(first["ignored"]), 300)
        tell(f"Left out, since a merge does not bring them: {names}")
    for note in first["notes"]:
        tell(note)
    return None


def _page(route: str, asked: Json) -> Json:
    return dict(client.call("POST", f"{route}/patch", asked, timeout=WORK_SECONDS)["page"])


def _bytes(route: str, asked: Json, page: Json) -> Iterator[bytes]:
    yield base64.b64decode(page["data"])
    while page["next"] is not None:
        place = {"offset": page["next"], "before": page["before"], "after": page["after"]}
        page = _page(route, asked | place)
        yield base64.b64decode(page["data"])


def _lines(pages: Iterable[bytes]) -> Iterator[str]:
    """Yield the patch's lines with control characters spelled out, to protect the terminal."""
    rest = ""
    for text in codecs.iterdecode(pages, "utf-8", "backslashreplace"):
        *lines, rest = (rest + text).split("\n")
        yield from (visible(line.removesuffix("\r"), keep="\t") for line in lines)


def _patch_line(line: str) -> str:
    colour = _COLOURS.get(line[:1], "dim")
    return f"{paint(line, colour) if colour else line}\n"


def _stat_line(line: str) -> str:
    start = line.rstrip("+-")
    bar = line[len(start) :]
    return start + paint("+" * bar.count("+"), "green") + paint("-" * bar.count("-"), "red") + "\n"
