"""How a session runs Copilot CLI: with flags for whatever `agent add` has not installed."""

import json
from pathlib import Path
from typing import Any

from ding.files import write_atomically
from ding.paths import private_folder
from ding.session.info import Launch
from petbridge.connectors.install.parts import Feature
from petbridge.connectors.launching import LaunchRequest, Plan
from petbridge.connectors.vendors.copilot.arguments import COMMAND_LINE

_MANIFEST = json.dumps({"name": "petbridge", "hooks": "hooks.json"})


def plan(wish: LaunchRequest, hooks: str, server: dict[str, Any]) -> Plan | None:
    """`hooks` is the text of a hooks file, and `server` the entry of the mail tools."""
    if not (wish.connect and COMMAND_LINE.opens_a_terminal(wish.arguments)):
        return None
    # Use the `--flag=value` form, or a variadic flag would swallow the user's arguments.
    flags = []
    if Feature.HOOKS in wish.connect:
        flags.append(f"--plugin-dir={_write_plugin(wish.setup.home, hooks)}")
    if brings_tools := Feature.MCP in wish.connect:
        servers = json.dumps({"mcpServers": {"petbridge": server}})
        flags += [f"--additional-mcp-config={servers}", "--allow-tool=petbridge"]
    return Plan(Launch((*wish.program, *wish.arguments, *flags), brings_tools=brings_tools))


def _write_plugin(home: Path, hooks: str) -> Path:
    folder = private_folder(private_folder(home / "launches") / "copilot-plugin")
    write_atomically(folder / "plugin.json", _MANIFEST.encode())
    write_atomically(folder / "hooks.json", hooks.encode())
    return folder
