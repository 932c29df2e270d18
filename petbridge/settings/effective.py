"""The settings that the hub last started with, for commands that must start fast."""

import json
from pathlib import Path
from typing import Any

FILE_NAME = "settings.json"


def effective_table(home: Path, table: str) -> dict[str, Any]:
    """One table, with spans in seconds and no secrets. Empty if no hub has run in `home`."""
    return dict(_read(home).get(table, {}))


def effective_tables(home: Path, name: str) -> list[dict[str, Any]]:
    """Like `effective_table`, for an array of `[[name]]` tables."""
    return list(_read(home).get(name, ()))


def config_in_use(home: Path) -> Path | None:
    file = _read(home).get("config")
    return Path(file) if file else None


def _read(home: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((home / FILE_NAME).read_bytes()))
    except (FileNotFoundError, ValueError):
        return {}
