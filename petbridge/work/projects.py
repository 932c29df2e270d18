"""A project's commands. They come from the user's config, which is read again at each use."""

import os
from collections.abc import Mapping
from pathlib import Path

import trio
from msgspec import Struct

from ding.errors import UserError
from petbridge.settings import project_tables
from petbridge.settings.config import default_config_file, load_settings
from petbridge.settings.effective import config_in_use
from petbridge.settings.projects import Project
from petbridge.work.git import Git, GitError


class Commands(Struct):
    path: str
    setup: str
    check: str
    teardown: str
    # The config file that holds the commands.
    config: str


def config_file(home: Path) -> Path:
    """Returns the hub's config file, or the default path if the hub started without one."""
    return config_in_use(home) or default_config_file()


def find(file: Path, path: str) -> Project:
    """Returns the project at `path`, with no commands if the config has no table for it.

    Raises UserError for a broken config.
    """
    tables = load_settings(file).project if file.exists() else ()
    return next((t for t in tables if os.path.realpath(t.path) == path), Project(path=Path(path)))


async def project_at(home: Path, path: str) -> Project:
    return await trio.to_thread.run_sync(lambda: find(config_file(home), path))


async def commands(
    file: Path, folder: str, wanted: Mapping[str, str | None] | None = None
) -> Commands:
    """Returns the commands of the project that `folder` is in, after saving any in `wanted`."""
    try:
        path = await (
            await Git.open(await trio.to_thread.run_sync(os.path.expanduser, folder))
        ).project()
    except GitError as error:
        raise UserError(
            f"A project is a git repository, and {folder} is in none: {error}"
        ) from None
    project = await trio.to_thread.run_sync(find, file, path)
    if changes := {key: text.strip() for key, text in (wanted or {}).items() if text is not None}:
        await trio.to_thread.run_sync(project_tables.put, file, path, changes)
        project = await trio.to_thread.run_sync(find, file, path)
    return Commands(path, project.setup, project.check, project.teardown, str(file))
