"""Editing the config's `[[host]]` tables. Every other line stays as it is, comments included."""

from pathlib import Path

import tomlkit
from tomlkit.items import Table

from petbridge.settings import editing
from petbridge.settings.hosts import Host


def put(file: Path, host: Host) -> None:
    """Add a table for `host`, or update the table that has its name."""
    text = editing.read(file)
    document = tomlkit.parse(text)
    wanted = {"name": host.name, "ssh": host.ssh, "command": host.command}
    if host.command == "petbridge":
        del wanted["command"]
    if (table := _find(document, host.label)) is None:
        return editing.write(file, editing.with_table(text, "host", wanted))
    keys = {key.lower(): key for key in table}
    for key, value in (("ssh", host.ssh), ("command", host.command)):
        if key in keys or key in wanted:
            table[keys.get(key, key)] = value
    return editing.write(file, document.as_string())


def remove(file: Path, name: str) -> None:
    """Remove a host's table. Comments after its last key stay, as they belong to what follows."""
    text = editing.read(file)
    document = tomlkit.parse(text)
    if (table := _find(document, name)) is None:
        return
    # A marker comment locates the table in the text, however its header and keys were written.
    mark = "# the table to remove"
    table.comment(mark)
    lines = document.as_string().splitlines(keepends=True)
    start = next(place for place, line in enumerate(lines) if line.rstrip().endswith(mark))
    end = start + 1 + table.as_string().count("\n") + (not text.endswith("\n"))
    kept = [line for line in lines[start + 1 : end] if line.lstrip()[:1] in ("#", "")]
    before, after = "".join(lines[:start]), "".join(kept + lines[end:]).lstrip("\n")
    editing.write(file, before + after if after else before.rstrip("\n") + "\n")


def _find(document: tomlkit.TOMLDocument, name: str) -> Table | None:
    tables = editing.tables_of(document, "host")
    named = (
        t for t in tables for k, v in t.items() if (k.lower(), str(v).lower()) == ("name", name)
    )
    return next(named, None)
