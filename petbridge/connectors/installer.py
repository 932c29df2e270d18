"""Adding, disabling and removing a connector, and reporting its status."""

import functools
import hashlib
import os
import shutil
from collections.abc import Collection
from pathlib import Path

from msgspec import Struct

from ding.errors import UserError
from ding.files import write_atomically
from ding.paths import private_folder, state_home
from petbridge.connectors import registry, script
from petbridge.connectors.checkouts import repository_of
from petbridge.connectors.connector import Connector
from petbridge.connectors.install import changes
from petbridge.connectors.install.changes import Change
from petbridge.connectors.install.documents import Document
from petbridge.connectors.install.parts import Feature, Part
from petbridge.connectors.install.setup import Setup
from petbridge.connectors.install.skim import skim

USUAL = (Feature.HOOKS, Feature.MCP)


class Installation(Struct, kw_only=True, rename="camel"):
    name: str
    title: str
    # The path of the vendor's program, if it is on PATH.
    program: str | None
    # The program is on PATH, or its settings folder exists.
    found: bool
    installed: bool = False
    disabled: bool = False
    # Something is missing or from another version, and `agent add` would mend it.
    outdated: bool = False
    # Whether the user has trusted the hooks. None if the vendor never asks.
    trusted: bool | None = None
    features: list[Feature] = []
    files: list[str] = []
    # The shell line that the hooks run, without any event name.
    command: str = ""
    tested: str = ""
    warnings: list[str] = []
    # Why the vendor's files could not be read.
    error: str = ""


def installable() -> list[Connector]:
    return [connector for connector in registry.every() if connector.folder()]


def add(
    connector: Connector, setup: Setup, extras: Collection[Feature] = (), dry_run: bool = False
) -> list[Change]:
    """Installs the connector, updates the extras of an earlier `add`, and undoes `disable`."""
    parts = _parts(connector, setup)
    if lacking := set(extras) - {part.feature for part in parts}:
        raise UserError(f"{connector.title} does not support --{min(lacking)}. Leave it out.")
    if not dry_run and (obstacle := connector.obstacle()):
        raise UserError(obstacle)
    wanted = {*USUAL, *extras, *(part.feature for part in _present(parts))}
    chosen = [part for part in parts if part.feature in wanted]
    done = changes.carry_out(lambda: changes.to_add(chosen, parts), setup.home, dry_run)
    if not dry_run:
        script.install(private_folder(setup.home))
        _off_file(connector, setup).unlink(missing_ok=True)
        if setup.project:
            path = os.fsencode(setup.project)
            folder = private_folder(setup.home / "repositories")
            write_atomically(folder / hashlib.sha256(path).hexdigest()[:16], path)
    return done


def remove(
    connector: Connector, setup: Setup, only: Collection[Feature] = (), dry_run: bool = False
) -> list[Change]:
    chosen = [part for part in _parts(connector, setup) if not only or part.feature in only]
    return changes.carry_out(lambda: changes.to_remove(chosen, setup.home), setup.home, dry_run)


def disable(connector: Connector, setup: Setup, dry_run: bool = False) -> None:
    """Creates a marker file that silences the hook script at once. Codex's trust is kept."""
    if not any(part.feature is Feature.HOOKS for part in _parts(connector, setup)):
        raise UserError(f"{connector.title} has no hooks. Use `petbridge agent remove` instead.")
    if not dry_run:
        private_folder(_off_file(connector, setup).parent)
        _off_file(connector, setup).touch()


def status(connector: Connector, setup: Setup) -> Installation:
    program = next(filter(None, map(shutil.which, connector.programs)), None)
    folder = connector.folder()
    found = bool(program or (folder and folder.is_dir()))
    result = Installation(
        name=connector.name,
        title=connector.title,
        program=program,
        found=found,
        tested=connector.tested,
    )
    try:
        _inspect(connector, setup, result)
    except (UserError, OSError) as error:
        result.error = str(error)
    return result


def _inspect(connector: Connector, setup: Setup, result: Installation) -> None:
    parts = _parts(connector, setup)
    load = functools.cache(Document.read)
    warnings = (warning for part in parts for warning in part.warnings(load(part.document)))
    result.warnings = [*dict.fromkeys(warnings), *connector.warnings(setup)]
    if not (present := _present(parts)):
        return
    result.installed = True
    result.disabled = _off_file(connector, setup).exists()
    result.features = [f for f in Feature if any(part.feature is f for part in present)]
    result.files = list(dict.fromkeys(str(part.document.path) for part in present))
    result.outdated = bool(add(connector, setup, dry_run=True))
    if setup.project and status(connector, Setup(setup.home)).installed:
        result.warnings.append("It is connected for every repository too. Keep one of the two.")
    if Feature.HOOKS in result.features:
        result.command = setup.command(connector.name)
        result.outdated |= not setup.script.exists()
        result.trusted = connector.trusts(setup)


def has_mcp(source: str, workspace: str = "") -> bool:
    """Whether that vendor's agent, working in that folder, has the mail tools."""
    connector = registry.find(source)
    for project in [None, repository_of(Path(workspace))] if workspace else [None]:
        try:
            parts = _parts(connector, Setup(state_home(), project)) if connector else []
            tools = (part for part in parts if part.feature is Feature.MCP)
            if any(part.present(skim(part.document, part.keys)) for part in tools):
                return True
        except (UserError, OSError):
            continue
    return False


def repositories(home: Path) -> list[Path]:
    """The repositories that were connected with --project and still exist."""
    noted = (Path(os.fsdecode(file.read_bytes())) for file in home.glob("repositories/*"))
    return [path for path in noted if path.is_absolute() and path.is_dir()]


def _parts(connector: Connector, setup: Setup) -> list[Part]:
    if setup.project and not connector.per_project:
        raise UserError(f"{connector.title} has no settings per repository. Leave out --project.")
    return connector.parts(setup)


def _present(parts: list[Part]) -> list[Part]:
    load = functools.cache(Document.read)
    return [part for part in parts if part.present(load(part.document))]


def _off_file(connector: Connector, setup: Setup) -> Path:
    return setup.home / "disabled" / connector.name
