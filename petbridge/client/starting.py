"""Starting a hub when none runs, and waiting for one to end."""

import fcntl
import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from ding.errors import UserError
from ding.launch import module_command
from ding.paths import private_folder, state_home
from petbridge.client.calls import HubDown, call

START_SECONDS = 60
# How long another hub, which has taken the state folder first, may need to answer.
_RIVAL_SECONDS = 10
# Variables that describe the caller's session. The hub outlives it, so it must not inherit them.
_OF_A_SESSION = ("PETBRIDGE_SESSION", "PETBRIDGE_SESSION_KEY", "PETBRIDGE_TASK", "ST_AGENT")


def ensure_hub() -> bool:
    """Start a detached hub, logging to `hub.log`, if none answers. Returns whether it had to."""
    if hub_runs():
        return False
    home = private_folder(state_home())
    env = {name: value for name, value in os.environ.items() if name not in _OF_A_SESSION}
    for name in ("PETBRIDGE_HOME", "PETBRIDGE_CONFIG"):
        if env.get(name):
            env[name] = str(Path(env[name]).expanduser().absolute())
    log = home / "hub.log"
    with open(log, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as output:
        earlier = output.tell()
        hub = subprocess.Popen(
            [*module_command("petbridge"), "run"],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=Path.home() if Path.home().is_dir() else "/",
            env=env,
            start_new_session=True,
        )
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        if hub_runs():
            return True
        if hub.poll() is not None:
            if "already running" not in _last_line(log, earlier):
                break
            deadline = min(deadline, time.monotonic() + _RIVAL_SECONDS)
        time.sleep(0.03)
    said = _last_line(log, earlier).removeprefix("Error: ")
    raise UserError(f"The hub did not start. {said or f'See {log}.'}")


def stop_hub() -> bool:
    """Stop the hub and wait until it has exited. Returns False if no hub was running."""
    if not hub_runs():
        return False
    with (state_home() / "hub.lock").open("rb") as lock:
        with suppress(HubDown):  # The hub may exit before its reply is complete.
            call("POST", "/hub/stop")
        fcntl.flock(lock, fcntl.LOCK_SH)
    return True


def hub_runs() -> bool:
    try:
        call("GET", "/health", timeout=START_SECONDS)
    except HubDown:
        return False
    return True


def _last_line(log: Path, offset: int) -> str:
    with log.open("rb") as file:
        file.seek(offset)
        return file.read().decode(errors="replace").strip().rpartition("\n")[2]
