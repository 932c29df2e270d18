"""Writing the hook script, with this machine's paths in it."""

import os
import re
import shlex
import shutil
from pathlib import Path

from ding.files import write_atomically
from ding.launch import module_command
from ding.paths import private_folder
from petbridge.settings.bundled import bundled

NAME = "hook.sh"
# Bytes. A longer payload is truncated and fails to parse, so its hook is ignored.
MAX_PAYLOAD = 32 * 2**20


def install(home: Path) -> Path:
    script = private_folder(home) / NAME
    text = os.fsencode(_render(home))
    if not script.exists() or script.read_bytes() != text:
        write_atomically(script, text, 0o700)
    return script


def refresh(home: Path) -> None:
    """Bring an installed script up to date: petbridge or curl may have moved."""
    if (home / NAME).exists():
        install(home)


def _render(home: Path) -> str:
    words = {
        "HOME": [str(home)],
        "HEAD": [_find("head")],
        "CURL": [_find("curl")],
        "LIMIT": [str(MAX_PAYLOAD)],
        "PETBRIDGE": module_command("petbridge"),
    }
    template = (bundled("hooks") / NAME).read_text("utf-8")
    return re.sub(r"@([A-Z]+)@", lambda match: shlex.join(words[match[1]]), template)


def _find(program: str) -> str:
    """A program's path, or "". Prefers the system's copy, which outlasts a virtual environment."""
    found = shutil.which(program, path=os.defpath) or shutil.which(program)
    return os.path.abspath(found) if found else ""
