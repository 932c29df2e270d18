"""The driver for each `kind`, and the command and environment that start a worker."""

import os
import shutil

from petbridge.settings.workers import Worker
from petbridge.tasks.errors import Failed
from petbridge.tasks.workers.acp import Acp
from petbridge.tasks.workers.codex import Codex
from petbridge.tasks.workers.driver import Driver, Launch
from petbridge.tasks.workers.zcode import ZCode

DRIVERS: dict[str, type[Driver]] = {"acp": Acp, "codex": Codex, "zcode": ZCode}

# The hub's secrets, and what would pass a worker off as whoever started the hub.
_WITHHELD = (
    *("PET_BRIDGE_", "PETBRIDGE_SESSION", "PETBRIDGE_TASK", "XIAOZHI_", "ST_AGENT"),
    *("CODEX_THREAD_ID", "CLAUDE_CODE_SESSION_ID", "CLAUDECODE"),
)


def launch_of(worker: Worker) -> Launch:
    """Raises Failed if the worker cannot start."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(_WITHHELD)}
    env |= worker.env
    try:
        (program, *arguments), more = DRIVERS[worker.kind].launch(worker, env)
    except OSError as error:
        raise Failed("provider_config_invalid", f"{error.filename}: {error.strerror}.") from None
    # Found from here, since in the task's folder a relative path would be the repository's.
    found = shutil.which(os.path.expanduser(program), path=env.get("PATH"))
    if found is None:
        raise Failed(
            "runtime_not_found",
            f"The hub cannot find {program}, for worker {worker.name}. "
            "Install it, or give its full path as the worker's command.",
        )
    return Launch([os.path.abspath(found), *arguments], env | more)
