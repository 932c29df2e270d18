"""Where the state folder is, for commands that cannot afford to import `pathlib`."""

import os

STANDBY_SOCKET = "cli.sock"


def state_folder() -> str:
    """The path of the state folder, which may not exist yet."""
    if named := os.environ.get("PETBRIDGE_HOME"):
        return os.path.expanduser(named)
    base = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return os.path.join(base, "petbridge")
