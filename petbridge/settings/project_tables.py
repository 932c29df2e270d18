"""Editing the config's `[[project]]` tables. Every other line stays as it is."""

import os
from collections.abc import Mapping
from pathlib import Path

import tomlkit

from petbridge.settings import editing


def put(file: Path, path: str, commands: Mapping[str, str]) -> None:
    """Set the commands of the project whose main checkout has the real path `path`.

    An empty command removes its key.
    """
    text = editing.read(file)
    document = tomlkit.parse(text)
    for table in editing.tables_of(document, "project"):
        keys = {key.lower(): key for key in table}
        if os.path.realpath(file.parent / os.path.expanduser(str(table[keys["path"]]))) != path:
            continue
        for key, command in commands.items():
            if command:
                table[keys.get(key, key)] = command
            elif key in keys:
                del table[keys[key]]
        return editing.write(file, document.as_string())
    if given := {key: command for key, command in commands.items() if command}:
        editing.write(file, editing.with_table(text, "project", {"path": path, **given}))
    return None
