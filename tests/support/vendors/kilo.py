"""The real Kilo. Only its binary is installed, since the package around that runs it to install."""

from tests.support.model import TOP
from tests.support.vendors.opencode import OpenCode


class Kilo(OpenCode):
    name, program, api = "kilo", "kilo", "kilo"
    folder = TOP / "tests/agents/node_modules/@kilocode/cli-linux-x64/bin"
    config_variable = "KILO_CONFIG_CONTENT"

    def configure(self):
        super().configure()
        self.machine.env["KILO_TREE_SITTER_WASM_DIR"] = str(self.folder / "tree-sitter")
        self.machine.env["KILO_TELEMETRY_LEVEL"] = "off"


AGENT = Kilo
