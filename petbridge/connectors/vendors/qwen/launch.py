"""How a session runs Qwen Code: with whatever `agent add` has not installed among its defaults."""

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from ding.session.info import Launch
from petbridge.connectors.install.documents import Document, Syntax
from petbridge.connectors.install.parts import Feature, Part, own_file
from petbridge.connectors.launching import LaunchRequest, Plan, write_files
from petbridge.connectors.vendors.qwen.arguments import COMMAND_LINE

# This variable names the lowest layer of settings, whose hooks and servers add to the user's.
_DEFAULTS = "QWEN_CODE_SYSTEM_DEFAULTS_PATH"
_SYSTEM = "/Library/Application Support/QwenCode" if sys.platform == "darwin" else "/etc/qwen-code"


def plan(wish: LaunchRequest, parts: Sequence[Part]) -> Plan | None:
    """`parts` are what `agent add` would install."""
    if not (wish.connect and COMMAND_LINE.opens_a_terminal(wish.arguments)):
        return None
    # Our file replaces the system's defaults file, so it must hold those settings too.
    theirs = Document(_system_defaults(), Syntax.JSON5).peek()
    settings = theirs if isinstance(theirs, dict) else {}
    for part in parts:
        if part.feature in wish.connect:
            part.add(settings)
    file = wish.setup.home / "launches" / f"{wish.socket.stem}.json"
    write_files([own_file(file, json.dumps(settings))])
    command = (*wish.program, *wish.arguments)
    return Plan(Launch(command, {_DEFAULTS: str(file)}, brings_tools=Feature.MCP in wish.connect))


def _system_defaults() -> Path:
    settings = os.environ.get("QWEN_CODE_SYSTEM_SETTINGS_PATH")
    folder = Path(settings).parent if settings else Path(_SYSTEM)
    return Path(os.environ.get(_DEFAULTS) or folder / "system-defaults.json")
