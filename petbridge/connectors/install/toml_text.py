"""Changing TOML text only where its data changes."""

import contextlib
import re
import tomllib
from typing import Any

import tomlkit

_BEFORE_HEADING = re.compile(r"^(?=[ \t]*\[)", re.MULTILINE)


def patch(text: str, new: dict[str, Any]) -> str:
    """Edits `text` so that it parses to `new`.

    Whole tables are added and removed as text, because tomlkit attaches the comment above a table
    to the previous table.
    """
    text = _without_old_tables(text, new)
    old = tomllib.loads(text)
    if old == new:
        return text
    ending = "" if not text else "\n" if text.endswith("\n") else "\n\n"
    appended = text + ending + tomlkit.dumps(_additions(old, new))
    with contextlib.suppress(tomllib.TOMLDecodeError):
        if tomllib.loads(appended) == new:
            return appended
    document = tomlkit.parse(text)
    _update(document, old, new)
    return tomlkit.dumps(document)


def _without_old_tables(text: str, new: dict[str, Any]) -> str:
    tables = _BEFORE_HEADING.split(text)
    kept = [table if _stays(table, new) else _comments(table) for table in tables]
    return "".join(kept) if kept[-1] or not text else re.sub(r"\n+\Z", "\n", "".join(kept))


def _stays(table: str, new: Any) -> bool:
    if not _BEFORE_HEADING.match(table):
        return True
    try:
        path, content = tomllib.loads(table.partition("\n")[0] + "\n"), tomllib.loads(table)
    except tomllib.TOMLDecodeError:
        return True  # Not a table heading, but a line of a multi-line string or list.
    while path and isinstance(path, dict) and isinstance(new, dict):
        [(key, path)] = path.items()
        if key not in new:
            return False
        content, new = content[key], new[key]
    if isinstance(path, list) and isinstance(new, list):
        # Compare as a subset: an array item may have more keys in sub-tables below.
        return any(content[0].items() <= item.items() for item in new)
    return True


def _comments(table: str) -> str:
    return "".join(line for line in table.splitlines(True) if line.lstrip().startswith("#"))


def _additions(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return {k: _additions(old.get(k), v) for k, v in new.items() if old.get(k) != v}
    return new[len(old) :] if isinstance(old, list) and isinstance(new, list) else new


def _update(item: Any, old: Any, new: Any) -> None:
    if isinstance(old, list) and len(old) != len(new):
        for place in reversed(range(len(old))):
            if old[place] not in new or old[:place].count(old[place]) >= new.count(old[place]):
                del item[place]
        for value in new[len(item) :]:
            item.append(value)
        return
    before, after = (dict(enumerate(v)) if isinstance(v, list) else v for v in (old, new))
    for key in before.keys() - after.keys():
        del item[key]
    for key, value in after.items():
        if before.get(key) == value:
            continue
        if isinstance(value, dict | list) and type(before.get(key)) is type(value):
            _update(item[key], before[key], value)
        else:
            item[key] = value
