"""`petbridge search`."""

import os
import sys
import time
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import click
import msgspec

from ding.errors import UserError
from ding.paths import state_home
from ding.text import visible
from petbridge import client
from petbridge.archive import search
from petbridge.cli import archives
from petbridge.cli.named import WORK_SECONDS, Json, refuse_inside_an_agent, tell
from petbridge.cli.output import json_option, paint, print_json
from petbridge.connectors.checkouts import main_checkout, repository_of
from petbridge.core.times import epoch, local_time
from petbridge.core.usage import Hit


@click.command()
@click.argument("text", metavar="[TEXT|-]", required=False)
@click.option("--file", metavar="PATH", help="Instead: the turns that changed this file.")
@archives.since_option
@click.option("--project", default="", metavar="NAME|DIR", help="Only in that project.")
@click.option("--regex", is_flag=True, help="TEXT is a regular expression, as Python has them.")
@click.option(
    "--limit",
    default=100,
    show_default=True,
    type=click.IntRange(1, 1000),
    metavar="N",
    help="The most hits from each machine.",
)
@archives.here_option
@json_option
def command(
    text: str | None,
    file: str | None,
    since: float | None,
    project: str,
    regex: bool,
    limit: int,
    here: bool,
    as_json: bool,
) -> None:
    """Find text in the prompts, replies and commands of all conversations, newest first.

    Letter case is ignored. `petbridge resume NAME` takes each hit's name too.
    """
    if (text is None) == (file is None):
        raise click.UsageError("Give either TEXT or --file.")
    refuse_inside_an_agent("search conversations")
    progress, skipped = archives.ProgressLine(), Counter[str]()
    project = os.path.realpath(project) if "/" in project or project == "." else project
    asked: Json = {"since": since or 0, "project": project, "regex": regex, "limit": limit}
    if text is None:
        asked |= _place_of(file or ".", project)
        own = _hits_of(client.call("POST", "/search", asked, timeout=WORK_SECONDS))
    else:
        text = sys.stdin.read(search.MAX_QUERY + 2).removesuffix("\n") if text == "-" else text
        query, start = search.Query(text, is_regex=regex), time.time() - since if since else 0
        asked["text"] = text
        own = search.search(state_home(), query, start, project, progress.advance, skipped)
    found, may_be_more = [], False
    for hits in chain([own], () if here else _far_hits(asked)):
        for count, hit in enumerate(islice(hits, limit), 1):
            progress.clear()
            found.append(hit)
            may_be_more |= count == limit
            if not as_json:
                _print(hit)
    progress.clear()
    archives.tell_skipped(skipped.total())
    if as_json:
        return print_json(sorted(found, key=lambda hit: hit.time or "", reverse=True))
    return tell(
        "Nothing was found." if not found else "There may be more: raise --limit." * may_be_more
    )


def _place_of(file: str, project: str) -> Json:
    """The file's path from the top of its checkout, which is the same in every checkout."""
    real = Path(os.path.realpath(file))
    if os.path.exists((top := repository_of(real.parent)) / ".git"):
        return {"file": str(real.relative_to(top)), "project": project or str(top)}
    if not project or os.path.isabs(file):
        raise UserError(f"{file} is in no repository. Give --project, and a path from its top.")
    return {"file": os.path.normpath(file)}


def _hits_of(reply: Json) -> Iterator[Hit]:
    return iter(msgspec.convert(reply["hits"], list[Hit]))


def _far_hits(body: Json) -> Iterator[Iterator[Hit]]:
    """Yields each host's hits. A project is in another folder there, so it goes by its name."""
    if os.path.isabs(body["project"]):
        body = body | {"project": main_checkout(body["project"]).name}
    for _, reply in archives.from_hosts("POST", "/search", body):
        yield _hits_of(reply)


def _print(hit: Hit) -> None:
    when = local_time(epoch(hit.time), time.time()) if hit.time else "?"
    name, command = paint(visible(hit.name), "bold"), paint(visible(hit.command), "dim")
    click.echo(f"{name}  turn {hit.turn}  {when}  {command}")
    click.echo(f"  {visible(hit.kind)}: {visible(hit.excerpt)}")
