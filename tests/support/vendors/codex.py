"""The real Codex."""

import json
import subprocess

from tests.support.agents import KEY, RealAgent
from tests.support.mock_script import QUESTION
from tests.support.model import TOP


class Codex(RealAgent):
    name, program, api = "codex", "codex", "openai"
    ready, dialog = "? for shortcuts", "Would you like to run the following command?"
    review = "Hooks need review"
    mcp_tool = "mcp__{}.{}"
    # Else it asks questions only while it plans.
    arguments = ("--enable", "default_mode_request_user_input")

    def configure(self):
        self.machine.env["MOCK_API_KEY"] = KEY
        config = (TOP / "tests/agents/codex.toml").read_text()
        self.write(".codex/config.toml", config.format(self.model.url, self.machine.project))

    def headless(self, prompt):
        return [*self.command, "exec", "--skip-git-repo-check", prompt]

    def calling(self, tool, arguments=None, server="petbridge"):
        return super().calling(tool, arguments, server.replace("-", "_"))

    def connect(self, *flags, trust=True):
        """Untrusted, it opens on `review`: start it with `wait=False`."""
        super().connect(*flags)
        if trust:
            self.trust_hooks()

    def hooks(self):
        """Codex's own view: each hook's `key`, `currentHash` and `trustStatus`."""
        return self.ask("hooks/list", {"cwds": [str(self.machine.project)]})["data"][0]["hooks"]

    def trust_hooks(self):
        """What choosing "trust all" on its review screen does."""
        state = {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in self.hooks()}
        edit = {"keyPath": "hooks.state", "mergeStrategy": "upsert", "value": state}
        self.ask("config/batchWrite", {"edits": [edit]})

    def ask(self, method, params):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        server = self.machine.spawn(*self.command, "app-server", **pipes)
        hello = ("initialize", {"clientInfo": {"name": "tests", "version": "0"}})
        with server:
            for number, (name, given) in enumerate([hello, (method, params)]):
                request = {"id": number, "method": name, "params": given}
                server.stdin.write(json.dumps(request).encode() + b"\n")
                server.stdin.flush()
                reply = next(m for m in map(json.loads, server.stdout) if m.get("id") == number)
        return reply["result"]

    def questioning(self):
        question = {"id": "colour"} | {k: v for k, v in QUESTION.items() if k != "multiSelect"}
        return f"TOOL: request_user_input {json.dumps({'questions': [question]})}"


AGENT = Codex
