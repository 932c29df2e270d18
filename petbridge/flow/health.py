"""Keeping services running, and what `/health` says of them."""

import logging
from collections.abc import Awaitable, Callable, Mapping

import trio
from msgspec import Struct

from ding.errors import UserError
from petbridge.flow.backoff import Backoff
from petbridge.store.database import StorageError

Service = Callable[[], Awaitable[None]]

FIRST_DELAY = 0.5
LONGEST_DELAY = 30.0

log = logging.getLogger("petbridge")


class ServiceHealth(Struct, rename="camel"):
    running: bool = True
    restarts: int = 0
    last_error: str | None = None


class Health:
    def __init__(self) -> None:
        self.services: dict[str, ServiceHealth] = {}
        # Each gives keys for `/health`. Lists under the same key are joined, so every part can
        # add plain sentences to `problems`.
        self.reporters: list[Callable[[], Mapping[str, object]]] = []

    def report(self) -> dict[str, object]:
        stopped = {name: state for name, state in self.services.items() if not state.running}
        report: dict[str, object] = {
            "services": self.services,
            "problems": [f"{name} failed: {state.last_error}" for name, state in stopped.items()],
        }
        for reporter in self.reporters:
            for key, value in reporter().items():
                known = report.get(key)
                both_lists = isinstance(known, list) and isinstance(value, list)
                report[key] = [*known, *value] if both_lists else value  # type: ignore[misc]
        return report

    async def supervise(self, name: str, service: Service) -> None:
        """Run `service` until it returns. If it fails, log that and start it again."""
        state = self.services[name] = ServiceHealth()
        backoff = Backoff(FIRST_DELAY, LONGEST_DELAY)
        while True:
            started = trio.current_time()
            try:
                return await service()
            except Exception as error:
                state.last_error = log_failure(name, error)
            state.running = False
            await trio.sleep(backoff.next(ran_for=trio.current_time() - started))
            state.running = True
            state.restarts += 1


def log_failure(what: str, error: Exception) -> str:
    """Returns the cause in a line. Only a bug gets a traceback."""
    cause = first_cause(error)
    expected = isinstance(cause, UserError | StorageError)
    summary = str(cause) if expected else type(cause).__name__
    log.error("%s failed: %s", what, summary, exc_info=None if expected else error)
    return summary


def first_cause(error: BaseException) -> BaseException:
    return first_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
