"""The real Hermes."""

import json

from tests.support.agents import KEY, RealAgent
from tests.support.model import TOP


class Hermes(RealAgent):
    name, program, api = "hermes", "hermes", "chat"
    folder, installer = TOP / ".tools/hermes/bin", "tests/agents/install-extras"
    ready, dialog = "Welcome to Hermes", "Dangerous Command"

    def configure(self):
        config = f"""\
model:
  provider: custom
  default: mock-model
  base_url: {self.model.url}/v1
  api_key: {KEY}
  context_length: 200000
approvals:
  mode: manual
security:
  tirith_enabled: false
  allow_lazy_installs: false
"""
        self.write(".hermes/config.yaml", config)

    def asking(self, command):
        """It asks only about what it finds dangerous, such as `rm -r`."""
        return f"TOOL: terminal {json.dumps({'command': f'rm -rf ./absent; {command}'})}"

    def headless(self, prompt):
        return [*self.command, "chat", "--quiet", "--query", prompt]


AGENT = Hermes
