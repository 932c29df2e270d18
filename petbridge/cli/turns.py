"""Turns as `read` and `log` print them."""

from datetime import datetime

import click

from ding.text import shorten, visible
from petbridge.cli.named import Json
from petbridge.cli.output import paint
from petbridge.cli.rows import changes_of
from petbridge.core.times import epoch, format_span

_COLOURS = {"done": "green", "error": "red", "interrupted": "yellow", "unfinished": "cyan"}
_MOST_ACTIONS = 20


def heading(turn: Json) -> str:
    """Such as `14:02  api  turn 4  done in 3m, 12 actions, 2 files +9 -1, 31k tokens`."""
    outcome, count = turn["outcome"], len(turn["actions"])
    words = paint("working" if outcome == "unfinished" else outcome, _COLOURS.get(outcome, ""))
    if turn["at"] and turn["updated"] and outcome == "done":
        words += f" in {format_span(epoch(turn['updated']) - epoch(turn['at']))}"
    if count:
        words += f", {count} action{'s' * (count > 1)}"
    tokens = sum(sum(counts.values()) for counts in turn.get("tokens", {}).values())
    more = (changes_of(turn.get("changes")), tokens and f"{amount(tokens)} tokens")
    words = ", ".join([words, *map(str, filter(None, more))])
    number = f"turn {turn['number']}  " if turn.get("number") else ""
    return f"{paint(_local(turn['at']), 'dim')}  {visible(turn['name'])}  {number}{words}"


def amount(count: int) -> str:
    """`950`, `31k` or `4.2M`."""
    return (
        f"{count / 1e6:.1f}M"
        if count >= 999_500
        else f"{count / 1e3:.0f}k"
        if count >= 10_000
        else str(count)
    )


def print_whole(turn: Json) -> None:
    click.echo(heading(turn))
    for line in turn["prompt"].splitlines():
        click.echo(paint("> " + visible(line, keep="\t"), "cyan"))
    if (earlier := len(turn["actions"]) - _MOST_ACTIONS) > 0:
        click.echo(paint(f"  ({earlier} earlier actions; --json has all)", "dim"))
    for action in turn["actions"][-_MOST_ACTIONS:]:
        click.echo(paint(visible(f"  {action['tool']} {action['detail']}"), "dim"))
    if turn["reply"]:
        click.echo(visible(turn["reply"].rstrip("\n"), keep="\n\t"))
    if turn["error"]:
        click.echo(paint(visible(turn["error"], keep="\n"), "red"))


def print_brief(turn: Json, width: int) -> None:
    click.echo(heading(turn))
    for mark, text in ((">", turn["prompt"]), (" ", turn["error"] or turn["reply"])):
        if text.strip():
            click.echo(f"  {mark} {visible(shorten(text, width - 4))}")


def _local(time: str | None) -> str:
    if time is None:
        return "?"
    then = datetime.fromisoformat(time).astimezone()
    is_today = then.date() == datetime.now().astimezone().date()
    return then.strftime("%H:%M" if is_today else "%b %d %H:%M")
