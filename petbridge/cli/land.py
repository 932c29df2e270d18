"""`petbridge land`."""

import os
import sys
import time
from contextlib import suppress

import click

from ding.errors import UserError
from ding.text import visible
from petbridge import client
from petbridge.cli.named import WORK_SECONDS, Json, agent_path, caller, complete_any, tell
from petbridge.cli.output import json_option, paint, print_json, printable

_RETRY_SECONDS = 0.2
_CONFLICT_LINES = 100

shown_option = click.option(
    "--shown", metavar="TREE", help="Refuse unless the work is still this `after` of `diff --json`."
)


@click.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True, shell_complete=complete_any)
@click.option("--into", default="", metavar="BRANCH", help="Default: where its worktree started.")
@click.option("-m", "--message", default="", metavar="TEXT", help="For what is not committed yet.")
@click.option("--no-check", is_flag=True, help="Do not run the project's check.")
@click.option("--fix", is_flag=True, help="Hand a conflict or a failed check back to the agent.")
@click.option("--pr", is_flag=True, help="Push its branch and open a pull request instead.")
@click.option("--cancel", is_flag=True, help="End a landing that is under way.")
@shown_option
@json_option
def command(
    names: tuple[str, ...], no_check: bool, cancel: bool, as_json: bool, **asked: object
) -> None:
    """Commit agents' work, check it together with the branch, and land it, one after another.

    The branch moves only to a tree that has passed the check. Exits 1 if any work did not land.
    Landing goes on if this command ends, and running it again shows the progress.
    """
    if asked["shown"] and len(names) > 1:
        raise click.UsageError("--shown is for one agent.")
    land(names, None if cancel else asked | {"check": not no_check}, as_json)


def land(names: tuple[str, ...], asked: Json | None, as_json: bool) -> None:
    """Land each agent's work and show the progress. If `asked` is None, cancel the landings."""
    begun = {name: _begin(name, asked) for name in names}
    results = []
    try:
        for name, news in begun.items():
            results.append(news := _follow(name, news))
            is_good = news["step"] == ("landed" if asked else "cancelled")
            news["ok"] = is_good
            if news.get("conflicts") and not as_json:
                _show_both_sides(name)
            if not (as_json and is_good):
                click.echo(printable(news["outcome"]), err=not is_good)
    except KeyboardInterrupt:
        tell(f"Landing goes on. `petbridge land {' '.join(names)} --cancel` ends it.")
        sys.exit(130)
    if as_json:
        keys = ("ok", "name", "into", "step", "outcome", "conflicts")
        print_json([{key: each.get(key) for key in keys} for each in results])
    sys.exit(not all(each["ok"] for each in results))


def _show_both_sides(name: str) -> None:
    with suppress(UserError):
        patch = client.call("GET", agent_path(name, "/conflicts"), timeout=WORK_SECONDS)["diff"]
        for line in patch["patch"].splitlines()[:_CONFLICT_LINES]:
            click.echo(visible(line, keep="\t"), err=True)


def _begin(name: str, asked: Json | None) -> Json:
    """Start or cancel one landing. A refusal becomes a failed result, so the others go on."""
    try:
        if asked is None:
            return dict(client.call("POST", agent_path(name, "/landing/cancel")))
        body = asked | caller() | {"env": dict(os.environ)}
        return dict(client.call("POST", agent_path(name, "/land"), body, timeout=WORK_SECONDS))
    except client.HubRefused as error:
        return {"name": name, "step": "failed", "done": True, "outcome": str(error), "lines": []}


def _follow(name: str, news: Json) -> Json:
    is_lost = False
    while True:
        for line in news["lines"]:
            click.echo(f"{paint(visible(name), 'dim')}  {visible(line)}", err=True)
        if news["done"]:
            return news
        try:
            path = agent_path(name, f"/landing?after={news['count']}")
            news, is_lost = client.call("GET", path, timeout=60), False
        except (client.HubDown, client.HubRefused) as error:
            if isinstance(error, client.HubRefused) and error.status < 500:
                raise
            tell("" if is_lost else "The hub has gone. This goes on when it runs again.")
            news, is_lost = news | {"lines": []}, True
            time.sleep(_RETRY_SECONDS)
