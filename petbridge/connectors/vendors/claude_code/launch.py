"""How a session runs Claude Code: with flags for whatever `agent add` has not installed."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ding.files import write_atomically
from ding.paths import private_folder
from ding.session.folder import session_names
from ding.session.info import Launch
from petbridge.connectors.arguments import Argument
from petbridge.connectors.install.documents import Data, Syntax
from petbridge.connectors.install.parts import Feature, Part, plugin
from petbridge.connectors.launching import LaunchRequest, Plan
from petbridge.connectors.payload import parse
from petbridge.connectors.records import read_whole
from petbridge.connectors.vendors.claude_code.arguments import COMMAND_LINE

# Arguments that open no conversation in this terminal, or ask for a run with nothing added.
_LEFT_ALONE = {
    *f"{COMMAND_LINE.headless} {COMMAND_LINE.subcommands}".split(),
    *("--help", "-h", "--version", "-v", "--bare", "--safe-mode"),
}
# The grace period for a new settings file, which is written before its session has a record.
_STARTING_SECONDS = 600


def plan(wish: LaunchRequest, parts: Sequence[Part], *, lacks_mod: bool) -> Plan | None:
    """`parts` are what `agent add` would install."""
    given = list(COMMAND_LINE.split(wish.arguments))
    names = {COMMAND_LINE.subcommand(given), *(argument.option for argument in given)}
    wanted = wish.connect - ({Feature.MCP} if "--strict-mcp-config" in names else set())
    adds_mod = lacks_mod and wish.channel
    if names & _LEFT_ALONE or not (wanted or adds_mod):
        return None
    theirs = [argument for argument in given if argument.option == "--settings"]
    settings = _read_settings(theirs[-1], wish.cwd) if theirs and wanted else {}
    if settings is None:
        return None  # Claude Code will say what is wrong with them.
    # Use the `--flag=value` form, or a variadic flag would swallow the user's arguments.
    flags = []
    if adds_mod and "--plugin-dir" in wish.usage():
        flags.append(f"--plugin-dir={_write_mod(wish)}")
    servers: Data = {}
    for part in parts:
        if part.feature in wanted and part.document.syntax is not Syntax.TEXT:
            part.add(servers if part.keys[0] == "mcpServers" else settings)
    if servers:
        flags.append(f"--mcp-config={json.dumps(servers)}")
    if wanted:
        # Only the last --settings counts, so ours holds the user's too.
        flags.append(f"--settings={_write_settings(wish, settings)}")
    kept = (word for each in given if not (wanted and each in theirs) for word in each.words)
    return Plan(Launch((*wish.program, *flags, *kept), brings_tools=bool(servers)))


def _read_settings(argument: Argument, cwd: str) -> Data | None:
    value = argument.words[-1].removeprefix("--settings=")
    if value.lstrip().startswith("{"):
        return dict(parse(value.encode())) or ({} if "".join(value.split()) == "{}" else None)
    file = Path(cwd, value)
    return dict(read_whole(str(file))) or ({} if file.is_file() else None)


def _write_settings(wish: LaunchRequest, settings: Data) -> Path:
    """Writes the settings to a private file: a command line would expose the user's secrets."""
    file = private_folder(wish.setup.home / "launches") / f"{wish.socket.stem}.json"
    write_atomically(file, json.dumps(settings).encode())
    _remove_unused_settings(file.parent, set(session_names(wish.setup.home)))
    return file


def _remove_unused_settings(folder: Path, sessions: set[str]) -> None:
    """An ended session that is still listed keeps its settings file, for `pty restart`."""
    for file in folder.glob("*.json"):
        with suppress(FileNotFoundError):
            if file.stem not in sessions and file.stat().st_mtime < time.time() - _STARTING_SECONDS:
                file.unlink()


def _write_mod(wish: LaunchRequest) -> Path:
    """Writes only changed files, since a write makes every running agent reload the mod."""
    folder = private_folder(wish.setup.home / "launches") / "claude-code-mod"
    for part in plugin("claude-code", folder, wish.setup):
        file, text = part.document.path, part.value.encode()
        if not file.is_file() or file.read_bytes() != text:
            file.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(file, text)
    return folder
