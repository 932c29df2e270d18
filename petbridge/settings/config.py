"""The config file and the environment, as frozen settings."""

import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import tomlkit
from msgspec import field
from msgspec.structs import fields, replace
from tomlkit.exceptions import TOMLKitError

from ding.errors import UserError
from ding.files import write_atomically
from ding.paths import xdg_folder
from petbridge.settings import effective
from petbridge.settings.connectors import Description
from petbridge.settings.device import Device
from petbridge.settings.environment import VARIABLES
from petbridge.settings.fields import Secret, Span, Table
from petbridge.settings.fleet import Fleet
from petbridge.settings.host_name import keep_default_name
from petbridge.settings.hosts import MAX_HOSTS, Host
from petbridge.settings.hub import Approvals, Bridge, Ding, Notifications, Session
from petbridge.settings.limits import Limits
from petbridge.settings.pet import Pet
from petbridge.settings.phone import Phone
from petbridge.settings.projects import Project
from petbridge.settings.reading import BadSetting, read_table, read_value
from petbridge.settings.sinks import Sink, with_environment
from petbridge.settings.workers import Worker

MAX_CONFIG_BYTES = 256 * 1024


class Settings(Table, frozen=True, kw_only=True):
    bridge: Bridge = field(default_factory=Bridge)
    notifications: Notifications = field(default_factory=Notifications)
    ding: Ding = field(default_factory=Ding)
    session: tuple[Session, ...] = ()
    approvals: Approvals = field(default_factory=Approvals)
    sink: tuple[Sink, ...] = ()
    device: tuple[Device, ...] = ()
    pet: Pet = field(default_factory=Pet)
    fleet: Fleet = field(default_factory=Fleet)
    host: tuple[Host, ...] = ()
    worker: tuple[Worker, ...] = ()
    connector: tuple[Description, ...] = ()
    project: tuple[Project, ...] = ()
    phone: Phone = field(default_factory=Phone)
    limits: Limits = field(default_factory=Limits)

    def __post_init__(self) -> None:
        if len(self.host) > MAX_HOSTS:
            raise ValueError(f"there are over {MAX_HOSTS} [[host]] tables")
        for what, names in {
            "[[host]] tables have the name": [host.label for host in self.host],
            "[[session]] tables have the name": [session.name for session in self.session],
            "[[device]] tables have the port": [device.port for device in self.device],
            "[[worker]] tables have the name": [worker.name for worker in self.worker],
            "[[connector]] tables have the name": [each.name for each in self.connector],
            "[[project]] tables have the path": [str(each.path) for each in self.project],
        }.items():
            if twice := next((name for name in names if names.count(name) > 1), None):
                raise ValueError(f'two {what} "{twice}"')


def default_config_file() -> Path:
    return xdg_folder("XDG_CONFIG_HOME", ".config") / "petbridge" / "bridge.toml"


def find_config_file(named: Path | None = None) -> Path | None:
    """Returns the config file to read, or None.

    ./bridge.toml is never used unless it is named, since a cloned repository could plant one.
    """
    if chosen := named or os.environ.get("PETBRIDGE_CONFIG"):
        return Path(chosen).expanduser().absolute()
    return default_config_file() if default_config_file().exists() else None


def edited_config_file(home: Path, *, hub_runs: bool) -> Path:
    """Returns the config file that the hub reads, or would read if started. It may not exist."""
    return (
        effective.config_in_use(home) if hub_runs else find_config_file()
    ) or default_config_file()


def load_settings(file: Path | None) -> Settings:
    try:
        settings = parse_settings(_read(file), file.parent) if file else Settings()
    except (BadSetting, TOMLKitError) as error:
        raise UserError(f"{file}: {error}") from None
    try:
        return apply_environment(settings, os.environ)
    except BadSetting as error:
        raise UserError(f"In the environment, {error}") from None


def parse_settings(text: str, folder: Path = Path()) -> Settings:
    return read_table(Settings, _parse_toml(text), "", folder)


@functools.lru_cache(maxsize=1)
def _parse_toml(text: str) -> dict[str, Any]:
    """Cached: each checkpoint reads the config again, and a prompt waits for its checkpoint."""
    return tomlkit.parse(text).unwrap()


def apply_environment(settings: Settings, environment: Mapping[str, str]) -> Settings:
    for variable, (table_name, key, parse) in VARIABLES.items():
        if text := environment.get(variable, "").strip():
            table = getattr(settings, table_name)
            kind = next(field.type for field in fields(table) if field.name == key)
            value = read_value(kind, parse(text), variable, Path.cwd())
            settings = replace(settings, **{table_name: replace(table, **{key: value})})
    return replace(settings, sink=with_environment(settings.sink, environment))


def save_effective(home: Path, settings: Settings, file: Path | None) -> None:
    """Save the hub's settings, without secrets, so that other commands need not read the config."""
    plain = msgspec.to_builtins(settings, enc_hook=_plain)
    record = {"version": 1, "config": file and str(file), **plain}
    write_atomically(home / effective.FILE_NAME, msgspec.json.encode(record))
    keep_default_name(home)


def _plain(value: Any) -> object:
    if isinstance(value, Secret):
        return None
    return float(value) if isinstance(value, Span) else str(value)


def _read(file: Path) -> str:
    try:
        with file.open(encoding="utf-8-sig") as opened:
            text = opened.read(MAX_CONFIG_BYTES + 1)
    except FileNotFoundError:
        raise UserError(f"{file} does not exist. `petbridge init` writes a config.") from None
    except UnicodeDecodeError:
        raise UserError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    if len(text) > MAX_CONFIG_BYTES:
        raise UserError(f"{file} is over the limit of {MAX_CONFIG_BYTES // 1024} KiB.")
    return text
