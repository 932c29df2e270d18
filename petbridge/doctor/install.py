"""Checks that the program path in `hook.sh` and in the service file still runs petbridge."""

import re
import shlex
import subprocess
from collections.abc import Iterator
from pathlib import Path

from petbridge.client.autostart import MANAGERS
from petbridge.connectors import script
from petbridge.doctor.finding import Finding, error, ok

PATIENCE = 20
_MODULE = ("-P", "-m", "petbridge")
_QUOTED_PROGRAM = re.compile(rf"""((?:'[^']*'|"'"|[^\s'"])+) {" ".join(_MODULE)} """)


def check_install(home: Path) -> Iterator[Finding]:
    for file, program, fix in _programs(home):
        if _runs(program):
            yield ok("install", f"{file} runs {program}")
        else:
            summary = f"{file} runs {program}, which is no longer a working petbridge"
            yield error("install", summary, f"It has moved or been removed. {fix}")


def _programs(home: Path) -> Iterator[tuple[Path, str, str]]:
    """Yield each file, the program that it names, and advice on how to write the file again."""
    hook = home / script.NAME
    if hook.exists() and (match := _QUOTED_PROGRAM.search(hook.read_text(errors="replace"))):
        fix = "Run `petbridge agent add NAME` for each agent, and restart the hub."
        yield hook, shlex.split(match[1])[0], fix
    for manager in MANAGERS.values():
        plan = manager(["petbridge"], {}, home)
        if plan.file.exists():
            program = plan.program_in(plan.file.read_text(errors="replace"))
            yield plan.file, program, "Run `petbridge service install`."


def _runs(program: str) -> bool:
    command = [program, *_MODULE, "--version"]
    try:
        done = subprocess.run(command, input=b"", capture_output=True, timeout=PATIENCE)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return done.returncode == 0
