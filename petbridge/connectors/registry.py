"""Finding a connector by its name, or by a process's command line."""

import functools
import importlib
import os
import pkgutil
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from ding.errors import UserError
from ding.paths import state_home
from ding.terminal.profiles import PLAIN, Profile, program_name
from petbridge.connectors import vendors
from petbridge.connectors.connector import Connector
from petbridge.connectors.described import Described
from petbridge.settings import effective
from petbridge.settings.connectors import Description

NAMES = tuple(sorted(m.name.replace("_", "-") for m in pkgutil.iter_modules(vendors.__path__)))
_INTERPRETER = re.compile(r"(node(js)?|bun|python|Python)[\d.]*")


def find(name: str) -> Connector | None:
    """Finds a built-in connector by name or alias, or else one that the config describes."""
    return _built_in(name) or described().get(name)


def _built_in(name: str) -> Connector | None:
    """Loads only the named vendor. Any other name loads them all, to search their aliases."""
    if name in NAMES:
        return _load(name)
    return next((connector for connector in every() if name in connector.aliases), None)


def described() -> dict[str, Described]:
    """The `[[connector]]` connectors by name, from the config that the hub last started with."""
    try:
        written = (state_home() / effective.FILE_NAME).stat().st_mtime_ns
    except OSError:
        return {}
    return _read_described(state_home(), written)


@functools.lru_cache(maxsize=1)
def _read_described(home: Path, written: int) -> dict[str, Described]:
    tables = msgspec.convert(effective.effective_tables(home, "connector"), list[Description])
    return {table.name: Described(table) for table in tables}


def check_names(descriptions: Iterable[Description]) -> None:
    for name in (description.name for description in descriptions):
        if name == PLAIN.name or _built_in(name):
            raise UserError(f'A [[connector]] is named "{name}", which is built in. Rename it.')


def every() -> list[Connector]:
    return [_load(name) for name in NAMES]


def profiles() -> tuple[Profile, ...]:
    """Every screen profile, for a `SessionSpec`: a session's shell may start any program later."""
    connectors = (*every(), *described().values())
    return tuple(filter(None, (connector.profile() for connector in connectors)))


def startable() -> list[str]:
    """The vendors whose program has a screen that a session can read."""
    known = (c for c in every() if c.programs and type(c).profile is not Connector.profile)
    return [*(connector.name for connector in known), *described()]


@functools.cache
def _load(name: str) -> Connector:
    module = importlib.import_module(f"{vendors.__name__}.{name.replace('-', '_')}")
    connector: Connector = module.CONNECTOR
    return connector


class Program(NamedTuple):
    connector: Connector
    arguments: tuple[str, ...]
    # The arguments of the parent process, if known.
    parents_arguments: tuple[str, ...] = ()

    @property
    def shared(self) -> bool:
        """Whether it serves many agents, like Codex's daemon, so its environment names none."""
        connector = self.connector
        return connector.is_shared(self.arguments) or connector.shares(self.parents_arguments)


def program_of(command_line: Sequence[str]) -> Program | None:
    """Identifies the agent program that a process's command line runs, or returns None."""
    # A process that has set its title leaves empty arguments behind.
    words = [word.strip() for word in command_line if word.strip()]
    if words and _INTERPRETER.fullmatch(os.path.basename(words[0])):
        del words[0]
        while words and words[0].startswith("-"):
            del words[0]
    if not words:
        return None
    name = program_name(words[0])
    for connector in every():
        if name in connector.programs or any(p in words[0] for p in connector.program_paths):
            return Program(connector, tuple(words[1:]))
    return None


def programs_among(ancestors: Iterable[Sequence[str]]) -> list[tuple[int, Program]]:
    """Finds the agents among ancestors' command lines (nearest first), each with its index.

    A launcher, such as npm's script around Codex, is the same agent as its child and is left out.
    """
    lines = [*ancestors, ()]
    programs = [program_of(command_line) for command_line in lines]
    return [
        (place, program._replace(parents_arguments=tuple(lines[place + 1][1:])))
        for place, program in enumerate(programs)
        if program and (place == 0 or programs[place - 1] != program)
    ]
