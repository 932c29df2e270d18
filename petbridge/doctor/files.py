"""Checks the config, the database and the mail ledger, and who can read the files."""

import shlex
import stat
from collections.abc import Iterator
from pathlib import Path

from ding.errors import UserError
from ding.mail import ledger
from petbridge.connectors.registry import check_names
from petbridge.doctor.described import check_descriptions
from petbridge.doctor.finding import Finding, error, ok, warning
from petbridge.settings import effective
from petbridge.settings.config import Settings, find_config_file, load_settings
from petbridge.store.database import DATABASE_NAME, check_database, inspect_file


def check_config(home: Path, named: Path | None, hub_is_up: bool) -> Iterator[Finding]:
    in_use = effective.config_in_use(home) if hub_is_up else None
    file = find_config_file(named or in_use)
    try:
        settings = load_settings(file)
        check_names(settings.connector)
    except (UserError, OSError) as problem:
        yield error("config", str(problem), "Correct it; no hub starts until then.")
        return
    yield ok("config", str(file or "no file, so the defaults"))
    if not file:
        return
    if hub_is_up and file.stat().st_mtime > (home / effective.FILE_NAME).stat().st_mtime:
        yield warning("config", "it changed after the hub started", "Restart the hub.")
    if _has_secrets(settings) and file.stat().st_mode & 0o077:
        yield _too_open(file, "holds a secret that other users can read", "600")
    yield from check_descriptions(settings.connector)


def check_store(home: Path) -> Iterator[Finding]:
    try:
        version = check_database(home / DATABASE_NAME)
    except UserError as problem:
        summary, _, fix = str(problem).rpartition("). ")
        yield error("database", f"{summary})", fix)
    else:
        yield ok("database", f"sound, format {version}" if version else "not made yet")


def check_ledger(home: Path) -> Iterator[Finding]:
    path = ledger.Ledger(home).path
    if not path.exists():
        return
    version, damage = inspect_file(path)
    if damage:
        fix = "Delete it: no mail is lost, and what is unread is announced once more."
        yield error("ledger", f"{path} is damaged ({damage})", fix)
    elif version > ledger.VERSION:
        yield error("ledger", f"{path} is from a newer petbridge", "Upgrade this one.")
    else:
        yield ok("ledger", f"sound, format {version}")


def check_modes(home: Path) -> Iterator[Finding]:
    if not home.exists():
        return
    found = []
    if home.stat().st_mode & 0o077:
        found.append(_too_open(home, "is open to other users, who could answer requests", "700"))
    for name, mode in {DATABASE_NAME: "600", "hub.sock": "600", "hook.sh": "700"}.items():
        if (file := home / name).exists() and stat.S_IMODE(file.stat().st_mode) & 0o077:
            found.append(_too_open(file, "is open to other users", mode))
    yield from found or [ok("file modes", f"{home} is yours alone")]


def _has_secrets(settings: Settings) -> bool:
    sinks = (getattr(sink, "token", "") for sink in settings.sink)
    return any((settings.bridge.token, settings.fleet.password, *sinks))


def _too_open(path: Path, problem: str, mode: str) -> Finding:
    return error("file modes", f"{path} {problem}", f"Run `chmod {mode} {shlex.quote(str(path))}`.")
