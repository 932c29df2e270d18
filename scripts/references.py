"""Writes the parts of the docs that come from the code. A test checks that they are current.

.venv/bin/python -m scripts.references
"""

import os
import tempfile
from pathlib import Path
from unittest import mock

import click
import trio

from petbridge.cli.root import SECTIONS, root
from petbridge.connectors import registry
from petbridge.connectors.capabilities import Capability
from petbridge.flow.context import open_context
from petbridge.hub import wiring
from petbridge.settings.config import Settings
from petbridge.web.phone import PhoneListener

DOCS = Path(__file__).parents[1] / "docs"
MARK = "<!-- From here on, scripts/references.py writes this page. -->\n"
END_MARK = "<!-- Up to here. -->\n"


def commands():
    top = click.Context(root, info_name="petbridge")
    lines = []
    for title, section in SECTIONS.items():
        lines += ["", f"## {title}"]
        for name in section:
            lines += _describe(click.Context(root.get_command(top, name), top, name))
    return lines


def _describe(context):
    command = context.command
    if isinstance(command, click.Group):
        named = ((name, command.get_command(context, name)) for name in command.commands)
        inner = (click.Context(sub, context, name) for name, sub in named if not sub.hidden)
        return [line for each in inner for line in _describe(each)]
    pieces = [piece for piece in command.collect_usage_pieces(context) if piece != "[OPTIONS]"]
    summary = " ".join(command.help.partition("\n\n")[0].split())
    lines = ["", f"### `{' '.join([context.command_path, *pieces])}`", "", summary]
    records = [p.get_help_record(context) for p in command.params if isinstance(p, click.Option)]
    if options := [f"- `{flag}` {text}".rstrip() for flag, text in filter(None, records)]:
        lines += ["", *options]
    return lines


def routes():
    async def wire(home):
        context = open_context(Settings(), Path(home))
        try:
            return wiring.wire(context, PhoneListener(context))[0]
        finally:
            context.db.close()

    # A hub takes over codex-pet-bridge's files from the home folder, so give it an empty one.
    with tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ, HOME=home, clear=True):
        found = trio.run(wire, home)
    rows = (f"| `{r.method} {r.path}` | {r.needs} | {r.summary.splitlines()[0]} |" for r in found)
    return ["", "| Route | Needs | Does |", "| --- | --- | --- |", *rows]


def capabilities():
    """Of the connectors whose real program the tests run."""
    proved = [connector for connector in registry.every() if connector.tested]
    lines = ["", _row("Name", "Version", *map(_heading, Capability))]
    lines.append(_row(*["---"] * (2 + len(Capability))))
    reasons = []
    for connector in proved:
        cells = ("no" if each in connector.lacks else "yes" for each in Capability)
        lines.append(_row(f"`{connector.name}`", connector.tested, *cells))
        for reason in dict.fromkeys(connector.lacks[c] for c in Capability if c in connector.lacks):
            lacking = (_heading(c) for c in Capability if connector.lacks.get(c) == reason)
            reasons.append(_row(connector.title, ", ".join(lacking), reason))
    lines += ["", _row("Column", "Yes means"), _row("---", "---")]
    lines += [_row(_heading(each), each.value) for each in Capability]
    return [*lines, "", _row("Program", "No", "Why"), _row("---", "---", "---"), *reasons, ""]


def _heading(capability):
    return capability.name.capitalize()


def _row(*cells):
    return f"| {' | '.join(cell.removesuffix('.') for cell in cells)} |"


PAGES = {"commands.md": commands, "connectors.md": capabilities, "http.md": routes}


def current(name):
    """The page as it should be."""
    before, mark, rest = (DOCS / name).read_text().partition(MARK)
    _, end, after = rest.partition(END_MARK)
    return before + mark + "\n".join(PAGES[name]()) + "\n" + end + after


if __name__ == "__main__":
    for page in PAGES:
        (DOCS / page).write_text(current(page))
