"""A repository, a hub, and stand-in agents that work in it. For tests from the shell."""

import hashlib
from pathlib import Path

from tests.support.delegation import git, repository
from tests.support.waiting import wait_until
from tests.support.worktrees import LINES, write


def set_identity(machine):
    (machine.home / ".gitconfig").write_text("[user]\nname = Tester\nemail = t@example.com\n")


class Shop:
    def __init__(self, machine, claude, config=""):
        self.machine, self.claude, self.top = machine, claude.with_mod(), machine.project
        write(self.top, {"a": LINES, "b": "b\n", ".gitignore": "*.log\n"})
        repository(self.top)
        git(self.top, "branch", "--move", "main")
        set_identity(machine)
        self.run, self.json = machine.run, machine.json
        self.hub = machine.start_hub(config)

    def restart_hub(self):
        """After a kill, with the config as commands have edited it."""
        self.hub.kill()
        self.hub = self.machine.start_hub((self.machine.root / "bridge.toml").read_text())

    def start(self, name, **more):
        """Gives its folder."""
        body = {"vendor": "claude", "name": name, "cwd": str(self.top), "worktree": True} | more
        folder = Path(self.hub.post("/agents", body)["cwd"])
        # The stand-in edits at once, where a model's thinking would outlast the first checkpoint.
        if (folder / ".git").exists():
            name = hashlib.sha256(bytes(folder)).hexdigest()[:16]
            taken = f"checkpoints/*/indexes/{name}.last"
            wait_until(lambda: list(self.machine.state.glob(taken)), "its first checkpoint")
        return folder

    def prompt(self, name, text, **more):
        return self.hub.post(f"/agents/{name}/prompts", {"text": text} | more)["prompt"]["id"]

    def outcome(self, name, id):
        return self.hub.get(f"/agents/{name}/prompts/{id}", wait=40)

    def turn(self, name, command):
        assert self.outcome(name, self.prompt(name, f"RUN: {command}"))["outcome"] == "done"

    def agent(self, name):
        return next(each for each in self.hub.agents() if each["name"] == name)

    def shows(self, name, **fields):
        def matches():
            own = (each for each in self.hub.agents() if each["name"] == name)
            return any({key: each[key] for key in fields} == fields for each in own)

        wait_until(matches, lambda: f"{name} with {fields} in {self.hub.agents()}")

    def changed(self, name, **query):
        files = self.hub.get(f"/agents/{name}/diff", **query)["diff"]["files"]
        return {file["path"]: file["change"] for file in files}

    def refusal(self, *arguments, **options):
        result = self.machine.run(*arguments, check=False, **options)
        assert result.returncode, result.stdout
        return result.stderr

    def git(self, *arguments):
        return git(self.top, *arguments).strip()

    def told(self):
        return [each["message"] for each in self.hub.unread()]
