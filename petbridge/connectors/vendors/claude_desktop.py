"""Claude's desktop app. It has no hooks, so it gets the MCP tools alone."""

import sys
from pathlib import Path

from ding.paths import xdg_folder
from petbridge.connectors.connector import Connector
from petbridge.connectors.install.documents import Document
from petbridge.connectors.install.parts import Part, servers
from petbridge.connectors.install.setup import Setup


class ClaudeDesktop(Connector):
    name = "claude-desktop"
    title = "Claude Desktop"
    per_project = False

    def folder(self) -> Path:
        if sys.platform == "darwin":
            return Path.home() / "Library/Application Support/Claude"
        return xdg_folder("XDG_CONFIG_HOME", ".config") / "Claude"

    def parts(self, setup: Setup) -> list[Part]:
        config = Document(self.folder() / "claude_desktop_config.json")
        return servers(config, ["mcpServers"], setup.server(), setup.server("--tasks"))


CONNECTOR = ClaudeDesktop()
