"""The file that has systemd or launchd keep the hub running, and the commands that load it."""

import html
import os
import plistlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ding.paths import xdg_folder

Command = Sequence[str]

UNIT = "petbridge.service"
LABEL = "local.petbridge.hub"


@dataclass(frozen=True)
class Plan:
    file: Path
    text: str
    # The commands to run after the file is written, and before it is removed.
    load: Sequence[Command]
    unload: Sequence[Command]
    # Succeeds while the manager runs the hub.
    is_running: Command
    where_logs_are: str
    # Given the text of such a file, returns the program that it starts, or "" if it names none.
    program_in: Callable[[str], str]
    # The exit status of a `load` step that may work if it is tried again soon.
    busy_status: int | None = None


def systemd(command: Command, environment: Mapping[str, str], home: Path) -> Plan:
    variables = "".join(f"Environment={_quote(f'{k}={v}')}\n" for k, v in environment.items())
    # systemd expands $ in arguments, and not in the program's path.
    words = [_quote(command[0]), *(_quote(word).replace("$", "$$") for word in command[1:])]
    text = f"""\
[Unit]
Description=petbridge hub

[Service]
ExecStart={" ".join(words)}
{variables}Restart=on-failure
RestartSec=2
# Sessions that the hub started must outlive it.
KillMode=process

[Install]
WantedBy=default.target
"""
    control = ["systemctl", "--user"]
    return Plan(
        file=xdg_folder("XDG_CONFIG_HOME", ".config") / "systemd/user" / UNIT,
        text=text,
        load=[[*control, "daemon-reload"], [*control, "enable", UNIT], [*control, "restart", UNIT]],
        unload=[[*control, "disable", "--now", UNIT]],
        is_running=[*control, "is-active", "--quiet", UNIT],
        where_logs_are="journalctl --user -u petbridge",
        program_in=_program_in_unit,
    )


def launchd(command: Command, environment: Mapping[str, str], home: Path) -> Plan:
    file, log = Path.home() / "Library/LaunchAgents" / f"{LABEL}.plist", str(home / "hub.log")
    job = {
        "Label": LABEL,
        "ProgramArguments": list(command),
        "EnvironmentVariables": dict(environment),
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        # Sessions that the hub started must outlive it.
        "AbandonProcessGroup": True,
        "StandardOutPath": log,
        "StandardErrorPath": log,
    }
    domain = f"gui/{os.getuid()}"
    return Plan(
        file=file,
        text=plistlib.dumps(job).decode(),
        load=[["launchctl", "bootstrap", domain, str(file)]],
        unload=[["launchctl", "bootout", f"{domain}/{LABEL}"]],
        is_running=["launchctl", "print", f"{domain}/{LABEL}"],
        where_logs_are=log,
        program_in=_program_in_job,
        # For some seconds after `bootout`, launchd still holds the old job.
        busy_status=5,
    )


MANAGERS = {"systemd": systemd, "launchd": launchd}


def _program_in_unit(text: str) -> str:
    match = re.search(r'^ExecStart=(?:"((?:\\.|[^"\\])*)"|(\S+))', text, re.MULTILINE)
    return re.sub(r'\\([\\"])|%(%)', r"\1\2", match[1] or match[2] or "") if match else ""


def _program_in_job(text: str) -> str:
    match = re.search(r"<key>ProgramArguments</key>\s*<array>\s*<string>([^<]*)", text)
    return html.unescape(match[1]) if match else ""


def _quote(word: str) -> str:
    for special, escaped in {"\\": "\\\\", '"': '\\"', "\n": "\\n", "%": "%%"}.items():
        word = word.replace(special, escaped)
    return f'"{word}"'
