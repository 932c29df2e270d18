"""The real OpenClaw."""

from tests.support.agents import KEY, RealAgent
from tests.support.model import TOP


class OpenClaw(RealAgent):
    name, program, api = "openclaw", "openclaw", "chat"
    folder = TOP / "tests/agents/openclaw/node_modules/.bin"
    installer = "tests/agents/install-extras"

    def configure(self):
        self.command.insert(0, str(TOP / ".tools/node24/bin/node"))
        provider = {"api": "openai-completions", "apiKey": KEY, "baseUrl": f"{self.model.url}/v1"}
        config = {
            "agents": {"defaults": {"model": {"primary": "mock/a"}}},
            "models": {"providers": {"mock": provider | {"models": [{"id": "a", "name": "a"}]}}},
            # Each bundled plugin that is left out saves seconds.
            "plugins": {"allow": ["openai"], "slots": {"memory": "none"}},
        }
        self.write(".openclaw/openclaw.json", config)

    def headless(self, prompt):
        return [*self.command, "agent", "--local", "--agent", "main", "--message", prompt]


AGENT = OpenClaw
