"""Printing requests, once or as they open and close, for `requests` and `approvals`."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import click

from ding.text import visible
from petbridge import client
from petbridge.cli.output import paint
from petbridge.core.times import epoch, format_span

Json = dict[str, Any]

RECONNECT_DELAY = 1.0
_ASKS = {"question": "has a question", "plan": "has a plan", "menu": "shows a menu"}


def describe(request: Json, how: str = "") -> str:
    """Format a request. `how` replaces the default hint, which shows `petbridge answer`."""
    id, kind = request["id"], request.get("kind", "permission")
    if request.get("gone"):
        return paint(f"{id}  closed\n", "dim")
    asks = _ASKS.get(kind) or f"asks to use {request['tool'] or 'a tool'}"
    who = visible(f"{request['name']} ({request['source']}) {asks}")
    folder = f", in {request['cwd']}" if request.get("cwd") else ""
    age = format_span(time.time() - epoch(request["time"]))
    lines = request["detail"].split("\n") if request["detail"] else []
    for question in request.get("questions", ()):
        lines += [""] * bool(lines) + _question_lines(question)
    # Each quoted line starts with a bar, so that it cannot imitate petbridge's output.
    quoted = "".join(f"  | {line}\n" for line in lines)
    hint = paint(f"  {how or _how(request)}", "dim")
    return f"{paint(id, 'yellow')}  {who}{folder}, {age} ago\n{quoted}{hint}\n"


def watch(event: str, what: str, as_text: Callable[[Json], str] | None) -> None:
    """Print requests until Ctrl-C, counting as an approver. With no `as_text`, as JSON lines."""
    with suppress(KeyboardInterrupt):
        for request in _changes(event, what):
            click.echo((as_text or json.dumps)(request))


def _changes(event: str, what: str) -> Iterator[Json]:
    """Each request as it opens, changes and closes, across restarts of the hub."""
    ever_connected = False
    while True:
        shown: dict[str, Json] = {}
        connected = False
        try:
            for name, data, _ in client.stream("/stream?approver=shell"):
                if name == "ready":
                    connected = ever_connected = True
                    click.echo(f"Watching for {what}. Ctrl-C stops.", err=True)
                for request in {"ready": data.get(f"{event}s"), event: [data]}.get(name, ()):
                    before = shown.pop(request["id"], {"id": request["id"], "gone": True})
                    if not request.get("gone"):
                        shown[request["id"]] = request
                    if request != before:
                        yield request
        except client.HubDown:
            if not ever_connected:
                raise
            yield from ({"id": id, "gone": True} for id in shown)
            if connected:
                click.echo("Lost the hub. Waiting for it to return ...", err=True)
            time.sleep(RECONNECT_DELAY)


def _question_lines(question: Json) -> list[str]:
    lines: list[str] = question["text"].split("\n")
    if question["multiple"]:
        lines[-1] += " (one or more)"
    descriptions = dict(enumerate(question["descriptions"], 1))
    for number, label in enumerate(question["options"], 1):
        about = " ".join(descriptions.get(number, "").split())
        lines.append(f"  {number}. {label}" + (f" - {about}" if about else ""))
    return lines


def _how(request: Json) -> str:
    command = f"petbridge answer {request['id']}"
    if not request["answerable"]:
        return str(request["where"])
    if request["kind"] in ("permission", "plan"):
        return f"{command} allow    {command} deny [--reason TEXT]"
    return " ".join([command, *map(_placeholder, request["questions"])])


def _placeholder(question: Json) -> str:
    number = ["NUMBER,..." if question["multiple"] else "NUMBER"] if question["options"] else []
    return "|".join(number + ["TEXT"] * question["freeText"])
