"""How a session runs Pi: with an extension for whatever `agent add` has not installed."""

import json
from collections.abc import Sequence
from pathlib import Path

from ding.session.info import Launch
from petbridge.connectors.install.parts import Feature, Part, own_file
from petbridge.connectors.launching import LaunchRequest, Plan, write_files
from petbridge.connectors.payload import Payload
from petbridge.connectors.vendors.pi.arguments import COMMAND_LINE


def plan(
    wish: LaunchRequest, folder: Path, extension: Sequence[Part], server: Payload
) -> Plan | None:
    """`extension` is the files to write in petbridge's own `folder`. `server` is the MCP entry."""
    if not (wish.connect and COMMAND_LINE.opens_a_terminal(wish.arguments)):
        return None
    registering = f'export default (pi) => pi.registerMcpServer("petbridge", {json.dumps(server)});'
    write_files([*extension, own_file(folder / "tools.js", registering)])
    options = {argument.option for argument in COMMAND_LINE.split(wish.arguments)}
    # With its MCP support turned off, Pi shows an error for each server that is registered.
    has_mcp = not options & {"--no-mcp", "-ne", "--no-extensions"}
    flags = ["-e", str(folder / "index.js")] if Feature.HOOKS in wish.connect else []
    if brings_tools := has_mcp and Feature.MCP in wish.connect:
        flags += ["-e", str(folder / "tools.js")]
    return Plan(Launch((*wish.program, *flags, *wish.arguments), brings_tools=brings_tools))
