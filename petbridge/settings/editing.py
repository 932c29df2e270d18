"""Reading and writing the config's text for a command that edits it."""

import codecs
from collections.abc import Mapping
from pathlib import Path

import tomlkit
from tomlkit.items import AoT

from ding.errors import UserError
from ding.files import write_atomically
from petbridge.settings.config import parse_settings
from petbridge.settings.reading import BadSetting


def tables_of(document: tomlkit.TOMLDocument, name: str) -> AoT:
    tables = next((value for key, value in document.items() if key.lower() == name), AoT([]))
    if not isinstance(tables, AoT):
        raise UserError(
            f"The config's {name}s are not written as [[{name}]] tables. Edit it by hand."
        )
    return tables


def with_table(text: str, name: str, table: dict[str, str]) -> str:
    return f"{text.rstrip()}\n\n{tomlkit.dumps({name: [table]})}".lstrip("\n")


def put_table(file: Path, name: str, values: Mapping[str, object]) -> None:
    """Set the whole of `[name]`, or remove it if there are no values."""
    document = tomlkit.parse(text := read(file))
    for key in [key for key in document if key.lower() == name]:
        del document[key]
    rest = document.as_string()
    new = f"{rest.rstrip()}\n\n{tomlkit.dumps({name: values})}".lstrip("\n") if values else rest
    if new != text:
        write(file, new)


def read(file: Path) -> str:
    return file.read_text("utf-8-sig") if file.exists() else ""


def write(file: Path, text: str) -> None:
    """Validate and write the config. Keeps line endings, byte order mark, mode and any symlink."""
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
