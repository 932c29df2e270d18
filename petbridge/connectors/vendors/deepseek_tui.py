"""Codewhale (formerly DeepSeek-TUI), through the adapter in hooks/plugins/deepseek-tui."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import ClassVar

from petbridge.connectors.connector import Connector
from petbridge.connectors.install.documents import Document, Syntax
from petbridge.connectors.install.parts import HookItem, OffSwitch, Part, plugin
from petbridge.connectors.install.setup import Setup, path_from
from petbridge.connectors.payload import Payload, at, text
from petbridge.core.hooks import Step

_WAITS = {"approval": Step.PERMISSION, "user_input": Step.QUESTION}
_ENDINGS = {"completed": Step.STOP, "failed": Step.FAILURE}
_LAST_TOO_OLD = (0, 9, 10)


class Codewhale(Connector):
    name = "deepseek-tui"
    title = "Codewhale"
    aliases = ("codewhale", "deepseek")
    folder_variables = ("CODEWHALE_HOME", "CODEWHALE_CONFIG_PATH", "DEEPSEEK_CONFIG_PATH")
    programs = ("codewhale", "codewhale-tui", "codew", "deepseek", "deepseek-tui")
    per_project = False
    next_step = (
        "Restart it. It needs a release whose `/hooks events` lists session_idle; "
        "with an older one, run `petbridge agent remove deepseek-tui`."
    )
    # These hooks only observe: no reply to one can affect the agent.
    steps: ClassVar = {
        "session_start": Step.START,
        "session_busy": Step.PROMPT,
        "waiting_for_user": Step.PERMISSION,
        "session_idle": Step.STOP,
        "session_error": Step.FAILURE,
        "session_end": Step.END,
    }

    def step(self, name: str, payload: Payload) -> Step | None:
        if name == "session_busy" and at(payload, "change", "from") == "waiting":
            return Step.TOOL_END
        if name == "waiting_for_user":
            return _WAITS.get(text(at(payload, "change", "reason")), Step.PAUSE)
        if name == "session_idle":
            return _ENDINGS.get(text(at(payload, "change", "last_turn_status")), Step.INTERRUPT)
        return super().step(name, payload)

    def obstacle(self) -> str:
        program = next(filter(None, map(shutil.which, ("codewhale", "codewhale-tui"))), None)
        if program is None:
            old = "DeepSeek-TUI has no hook for the end of a turn. Upgrade it to Codewhale first."
            return old if shutil.which("deepseek-tui") else ""
        version = _version_of(program)
        if version > _LAST_TOO_OLD:
            return ""
        found = ".".join(map(str, version))
        fault = f"Codewhale is {found}" if version else f"`{program} --version` names no version"
        return (
            f"{fault}. Up to 0.9.10 it lacks the events that petbridge needs, and would reject its "
            "whole config over them. Install a later version first."
        )

    def folder(self) -> Path:
        return _config().parent

    def parts(self, setup: Setup) -> list[Part]:
        config = Document(_config(), Syntax.TOML)
        # The entries run the adapter, which runs the hook script.
        adapter = Setup(setup.home / self.name)
        hooks = (
            {"name": "petbridge", "event": event, "command": adapter.command(self.name, event)}
            for event in self.steps
        )
        return [
            *plugin(self.name, adapter.home, setup),
            *(HookItem(config, ["hooks", "hooks"], hook) for hook in hooks),
            OffSwitch(config, ["hooks", "enabled"], False),
        ]


def _version_of(program: str) -> tuple[int, ...]:
    """The version that `program --version` prints, or () if it prints none."""
    try:
        said = subprocess.run(
            [program, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=10
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ()
    found = re.search(rb"(\d{1,9})\.(\d{1,9})\.(\d{1,9})", said)
    return tuple(map(int, found.groups())) if found else ()


def _config() -> Path:
    """The config file that Codewhale reads.

    Keep to the old path if that is in use: a file at the new one would hide the user's settings.
    """
    new = path_from("CODEWHALE_HOME", ".codewhale") / "config.toml"
    old = Path.home() / ".deepseek/config.toml"
    usual = old if old.exists() and not (new.exists() or os.environ.get("CODEWHALE_HOME")) else new
    return path_from("CODEWHALE_CONFIG_PATH", path_from("DEEPSEEK_CONFIG_PATH", usual))


CONNECTOR = Codewhale()
