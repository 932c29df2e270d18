"""Copying the firmware to a board, with mpremote."""

import importlib.util
import shutil
import subprocess

from ding.errors import UserError
from ding.launch import module_command
from petbridge.settings.bundled import bundled

# Code that runs on the board. A main.py in its flash that is not ours is kept under a new name.
PREPARE = """\
import M5, esp32, os
names = os.listdir()
if 'main.py' in names and b'companion' not in open('main.py', 'rb').read():
    spare = 'main.py.old'
    while spare in names:
        spare += '.old'
    os.rename('main.py', spare)
    print('Kept the main.py that was there as', spare)
if 'companion' not in names:
    os.mkdir('companion')
"""
SKIP_START_MENU = "nvs = esp32.NVS('uiflow'); nvs.set_u8('boot_option', 0); nvs.commit()"


def flash(port: str) -> None:
    firmware = bundled("firmware")
    files = sorted(str(path) for path in (firmware / "companion").iterdir() if path.is_file())
    # `+` ends a step. main.py comes after what it imports, and mpremote skips what is up to date.
    steps = [
        *("connect", f"port:{port}", "+"),
        # Skips mpremote's soft reset, after which a fresh board would stay in its start menu.
        *("resume", "+"),
        *("exec", PREPARE, "+"),
        *("cp", *files, ":companion/", "+"),
        *("cp", str(firmware / "main.py"), ":main.py", "+"),
        *("exec", SKIP_START_MENU, "+"),
        "reset",
    ]
    if subprocess.run([*_mpremote(), *steps], check=False).returncode:
        raise UserError(
            f"mpremote could not flash {port}. Stop the hub if it has this port, and check that "
            "the board runs UIFlow2."
        )


def _mpremote() -> list[str]:
    if importlib.util.find_spec("mpremote"):
        return module_command("mpremote")
    if program := shutil.which("mpremote"):
        return [program]
    raise UserError("Flashing needs mpremote. Install it with `pipx install mpremote`.")
