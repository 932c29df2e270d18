"""Which workers there are, and the command and environment that start one.

Configured workers come first, then every connector that supports tasks and is installed. Programs
are looked for each time, so one that is installed while the hub runs is found.
"""

import functools
import os
import shutil
from collections.abc import Sequence

from ding.errors import UserError
from ding.text import shorten
from petbridge.connectors import registry
from petbridge.connectors.environment import agent_marks
from petbridge.connectors.workers.acp import Acp
from petbridge.connectors.workers.driver import WorkerKind
from petbridge.connectors.workers.types import Failed, Launch
from petbridge.settings.workers import Worker
from petbridge.tasks.errors import invalid

_ANY_ACP = WorkerKind(Acp, lambda worker, env: Launch(list(worker.command), {}))
# Prefixes of the variables that workers do not inherit: the hub's secrets, and those that would
# identify a worker as whoever started the hub.
_WITHHELD = (
    "PET_BRIDGE_",
    "PETBRIDGE_SESSION",
    "PETBRIDGE_TASK",
    "XIAOZHI_",
    "ST_AGENT",
    "CLAUDECODE",
)


class Workers:
    def __init__(self, configured: Sequence[Worker]) -> None:
        self.configured = configured
        for worker in configured:
            kind_of(worker)

    def available(self) -> list[Worker]:
        """Returns the configured workers, then the installed ones. The first is the default."""
        taken = {worker.name.casefold() for worker in self.configured}
        installed = [w for w in _defaults() if w.name not in taken and _is_installed(w)]
        return [*self.configured, *installed]

    def find(self, name: str) -> Worker | None:
        """Find a worker by name or connector alias, whether or not its program is installed."""
        known = {w.name.casefold(): w for w in (*_defaults(), *self.configured)}
        connector = registry.find(name.casefold())
        return known.get(name.casefold()) or (known.get(connector.name) if connector else None)

    def vendor_of(self, name: str) -> str:
        return worker.kind if (worker := self.find(name)) else ""

    def choose(self, name: str) -> Worker:
        """The worker that a delegator names, or the default. Raises Refused."""
        available = self.available()
        worker = self.find(name) if name else next(iter(available), None)
        if worker and worker in available:
            return worker
        names = ", ".join(worker.name for worker in available)
        if worker:
            problem = f"The hub cannot find the program of worker {worker.name} on its PATH."
        else:
            problem = (
                f"There is no worker {shorten(name, 70)!r}." if name else "There is no worker."
            )
        fix = f"Install one of {_kinds()}, or add a [[worker]] to the config."
        raise invalid(f"{problem} " + (f"The workers are: {names}." if names else fix))


def kind_of(worker: Worker) -> WorkerKind:
    if worker.kind == "acp":
        return _ANY_ACP
    connector = registry.find(worker.kind.casefold())
    if kind := connector and connector.worker():
        return kind
    raise UserError(
        f"The config's worker {worker.name} has the unknown kind {shorten(worker.kind, 70)!r}. "
        f"Set its kind to one of acp, {_kinds()}."
    )


def launch_of(worker: Worker) -> Launch:
    """Returns the worker's command and environment. Raises Failed if it cannot start."""
    marks = agent_marks()
    env = {k: v for k, v in os.environ.items() if not (k.startswith(_WITHHELD) or k in marks)}
    env |= worker.env
    try:
        (program, *arguments), needed = kind_of(worker).launch(worker, env)
    except OSError as error:
        raise Failed("provider_config_invalid", f"{error.filename}: {error.strerror}.") from None
    # Resolve the program now: from the task's folder, a relative path would name a repository file.
    found = shutil.which(os.path.expanduser(program), path=env.get("PATH"))
    if found is None:
        raise Failed(
            "runtime_not_found",
            f"The hub cannot find {program}, for worker {worker.name}. "
            "Install it, or give its full path as the worker's command.",
        )
    return Launch([os.path.abspath(found), *arguments], env | needed | worker.env)


@functools.cache
def _defaults() -> list[Worker]:
    return [Worker(name=connector.name) for connector in registry.every() if connector.worker()]


def _kinds() -> str:
    return ", ".join(worker.name for worker in _defaults())


def _is_installed(worker: Worker) -> bool:
    try:
        launch_of(worker)
    except Failed as failure:
        return failure.code != "runtime_not_found"
    return True
