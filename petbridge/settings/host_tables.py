"""Editing the config's `[[host]]` tables. Every other line stays as it is, comments included."""

import codecs
from pathlib import Path

import tomlkit
from tomlkit.items import AoT, Table

from ding.errors import UserError
from ding.files import write_atomically
from petbridge.settings.config import parse_settings
from petbridge.settings.hosts import Host
from petbridge.settings.reading import BadSetting


def put(file: Path, host: Host) -> None:
    """Add it, or change the one that has its name."""
    text = _read(file)
    document = tomlkit.parse(text)
    wanted = {"name": host.name, "ssh": host.ssh, "command": host.command}
    if host.command == "petbridge":
        del wanted["command"]
    if (table := _find(document, host.label)) is None:
        added = tomlkit.dumps({"host": [wanted]})
        return _write(file, f"{text.rstrip()}\n\n{added}".lstrip("\n"))
    keys = {key.lower(): key for key in table}
    for key, value in (("ssh", host.ssh), ("command", host.command)):
        if key in keys or key in wanted:
            table[keys.get(key, key)] = value
    return _write(file, document.as_string())


def remove(file: Path, name: str) -> None:
    """The comments after its last key stay, since they belong to whatever comes next."""
    text = _read(file)
    document = tomlkit.parse(text)
    if (table := _find(document, name)) is None:
        return
    # Marks its place in the text, whichever way its header and keys were written.
    mark = "# the table to remove"
    table.comment(mark)
    lines = document.as_string().splitlines(keepends=True)
    start = next(place for place, line in enumerate(lines) if line.rstrip().endswith(mark))
    end = start + 1 + table.as_string().count("\n") + (not text.endswith("\n"))
    kept = [line for line in lines[start + 1 : end] if line.lstrip()[:1] in ("#", "")]
    before, after = "".join(lines[:start]), "".join(kept + lines[end:]).lstrip("\n")
    _write(file, before + after if after else before.rstrip("\n") + "\n")


def _find(document: tomlkit.TOMLDocument, name: str) -> Table | None:
    tables = next((value for key, value in document.items() if key.lower() == "host"), AoT([]))
    if not isinstance(tables, AoT):
        raise UserError("The config's hosts are not written as [[host]] tables. Edit it by hand.")
    named = (
        t for t in tables for k, v in t.items() if (k.lower(), str(v).lower()) == ("name", name)
    )
    return next(named, None)


def _read(file: Path) -> str:
    return file.read_text("utf-8-sig") if file.exists() else ""


def _write(file: Path, text: str) -> None:
    """With the line endings, byte order mark and mode that it had, and through any link."""
    try:
        parse_settings(text, file.parent)
    except (BadSetting, ValueError) as error:
        raise UserError(
            f"{file} was left as it is, since the edit would break it: {error}"
        ) from None
    file = file.resolve()
    file.parent.mkdir(parents=True, exist_ok=True)
    old, mode = (file.read_bytes(), file.stat().st_mode & 0o777) if file.exists() else (b"", 0o600)
    data = text.replace("\n", "\r\n" if b"\r\n" in old else "\n").encode()
    write_atomically(file, codecs.BOM_UTF8 * old.startswith(codecs.BOM_UTF8) + data, mode)
