"""Real agents from tests/agents, each on a test's `machine` with a mock model of its own.

    agent = real_agent(machine, "codex")   # or any other name in VENDORS
    agent.connect()                        # petbridge agent add, and Codex's trust
    session = agent.start("codex-foo")     # petbridge pty run -d; waits for the prompt
    session.submit(agent.asking("touch a"))
    session.wait_for(agent.dialog)

`mock_script` lists the prompts that the model acts on. Everything ends with the machine.
"""

import json
import os
import subprocess
from pathlib import Path

from ding.session import control
from tests.support.model import TOP, Model
from tests.support.programs import missing, need
from tests.support.waiting import PATIENCE, wait_until

PROGRAMS = TOP / "tests/agents/node_modules/.bin"
KEY = "dummy-key-for-the-mock-model-only"


def payloads(name):
    """What the vendor's hooks were seen to send."""
    lines = (TOP / f"tests/agents/payloads/{name}.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


class Session:
    """A person at a `petbridge pty` session."""

    def __init__(self, machine, name):
        self.machine, self.name = machine, name

    def screen(self):
        return control.peek(self.machine.state, self.name)

    def wait_for(self, text, timeout=PATIENCE):
        wait_until(
            lambda: text in self.screen(), lambda: f"{text!r} in\n{self.screen()}", timeout=timeout
        )

    def wait_until_gone(self, text):
        wait_until(lambda: text not in self.screen(), lambda: f"no {text!r} in\n{self.screen()}")

    def send(self, *pieces):
        """Text, or keys such as `key:escape`."""
        self.machine.run("pty", "send", self.name, *(f"--seq={piece}" for piece in pieces))

    def paste(self, text):
        self.send(f"\x1b[200~{text}\x1b[201~")

    def submit(self, text):
        self.send(f"\x1b[200~{text}\x1b[201~\r")


class RealAgent:
    # The connector's name, the program's, and the mock's.
    name = program = api = ""
    folder, installer = PROGRAMS, "scripts/test"
    # On screen once it takes a prompt; on screen at a permission dialog.
    ready = dialog = ""

    def __init__(self, machine):
        node = Path(need("node", "The real agents need Node.js.")).resolve()
        if not (self.folder / self.program).exists():
            missing(f"{self.program} is not installed. Run {self.installer}.")
        self.machine = machine
        self.command = [str(self.folder / self.program)]
        self.model = Model(machine, self.api, self.name)
        # Only node, since its folder may hold the developer's own agents.
        folder = machine.root / "bin"
        if not (folder / "node").exists():
            folder.mkdir(exist_ok=True)
            (folder / "node").symlink_to(node)
            machine.env["PATH"] = f"{folder}{os.pathsep}{machine.env['PATH']}"
        (folder / self.program).symlink_to(self.folder / self.program)
        self.configure()

    def write(self, path, content):
        file = self.machine.home / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))

    def connect(self, *flags):
        self.machine.run("agent", "add", self.name, *flags)

    def start(self, name, *flags, arguments=(), wait=True):
        """`flags` go to `pty run`, `arguments` to the agent."""
        self.machine.run(
            "pty", "run", "-d", "--name", name, *flags, "--", *self.command, *arguments
        )
        session = Session(self.machine, name)
        if wait:
            session.wait_for(self.ready, 2 * PATIENCE)
        return session

    def run(self, prompt, *arguments):
        """One turn with no terminal."""
        return subprocess.run(
            [*self.headless(prompt), *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            cwd=self.machine.project,
            env=self.machine.env,
            timeout=3 * PATIENCE,
        )

    def headless(self, prompt):
        return [*self.command, "-p", prompt]

    def asking(self, command):
        """A prompt that asks permission for `command`, which must write (`touch a`)."""
        return f"ESCALATE: {command}"

    def calling(self, tool, arguments=None, server="petbridge"):
        """A prompt that calls an MCP tool."""
        return f"TOOL: {self.mcp_tool.format(server, tool)} {json.dumps(arguments or {})}"


class Codex(RealAgent):
    name, program, api = "codex", "codex", "openai"
    ready, dialog = "? for shortcuts", "Would you like to run the following command?"
    review = "Hooks need review"
    mcp_tool = "mcp__{}.{}"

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


class ClaudeCode(RealAgent):
    name, program, api = "claude-code", "claude", "anthropic"
    ready, dialog = "manual mode on", "Do you want to proceed?"
    mcp_tool = "mcp__{}__{}"

    def configure(self):
        self.machine.env |= {
            "ANTHROPIC_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": self.model.url,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
        }
        account = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [KEY[-20:]]},
            "projects": {str(self.machine.project): {"hasTrustDialogAccepted": True}},
        }
        self.write(".claude.json", account)
        # Else it starts in auto mode, and asks for nothing.
        permissions = {"defaultMode": "default", "disableAutoMode": "disable"}
        self.write(".claude/settings.json", {"permissions": permissions})


class Gemini(RealAgent):
    name, program, api = "gemini", "gemini", "gemini"
    ready, dialog = "Type your message", "Allow execution of"
    mcp_tool = "mcp_{}_{}"

    def configure(self):
        self.machine.env |= {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": self.model.url}
        settings = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "model": {"name": "gemini-2.5-flash"},
            "privacy": {"usageStatisticsEnabled": False},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
        }
        self.write(".gemini/settings.json", settings)
        self.write(".gemini/trustedFolders.json", {str(self.machine.project): "TRUST_FOLDER"})


class OpenCode(RealAgent):
    name, program, api = "opencode", "opencode", "chat"
    ready, dialog = "Ask anything", "Permission required"
    mcp_tool = "{}_{}"

    def configure(self):
        limits = {"limit": {"context": 100000, "output": 4000}}
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.model.url}/v1"},
            "models": {"a": limits, "b": limits},
        }
        config = {
            "model": "mock/a",
            "enabled_providers": ["mock"],
            "provider": {"mock": provider},
            "permission": {"bash": "ask"},
            "share": "disabled",
        }
        for feature in ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"):
            self.machine.env[f"OPENCODE_DISABLE_{feature}"] = "1"
        self.machine.env["OPENCODE_CONFIG_CONTENT"] = json.dumps(config)
        self.machine.env["npm_config_offline"] = "true"

    def headless(self, prompt):
        # It quotes an argument that has a space in it.
        return [*self.command, "run", *prompt.split(" ")]


class Copilot(RealAgent):
    name, program, api = "copilot", "copilot", "chat"
    ready, dialog = "commands", "Do you want to"

    def configure(self):
        self.machine.env |= {
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_MODEL": "mock-model",
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_BASE_URL": f"{self.model.url}/v1",
        }
        self.write(".copilot/config.json", {"trustedFolders": [str(self.machine.project)]})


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


class OpenClaw(RealAgent):
    name, program, api = "openclaw", "openclaw", "chat"
    folder, installer = TOP / "tests/agents/openclaw/node_modules/.bin", Hermes.installer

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


VENDORS = {kind.name: kind for kind in RealAgent.__subclasses__()}
MAIN = ("codex", "claude-code")


def real_agent(machine, name):
    """Call it once per vendor, and before starting a hub that will start the agent itself."""
    return VENDORS[name](machine)
