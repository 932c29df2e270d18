"""Keeping services running, and what `/health` says of them."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import trio
from msgspec import Struct

from ding.errors import UserError
from petbridge.flow.backoff import Backoff
from petbridge.flow.groups import first_cause
from petbridge.store.connection import is_storage_failure

Service = Callable[[], Awaitable[None]]

FIRST_DELAY = 0.5
LONGEST_DELAY = 30.0
# A service that failed to write is retried often, so that it recovers soon after space is freed.
LONGEST_DELAY_IF_FULL = 2.0

log = logging.getLogger("petbridge")


class ServiceHealth(Struct, rename="camel"):
    running: bool = True
    restarts: int = 0
    last_error: str | None = None


class Health:
    def __init__(self) -> None:
        self.services: dict[str, ServiceHealth] = {}
        # Each returns keys for `/health`. Lists under the same key are joined, so every part can
        # add plain sentences to `problems`.
        self.reporters: list[Callable[[], Mapping[str, object]]] = []
        # The services whose last failure was a write that did not succeed.
        self._need_room: set[str] = set()

    def report(self) -> dict[str, object]:
        report: dict[str, Any] = {"services": self.services, "problems": []}
        for reporter in self.reporters:
            for key, value in reporter().items():
                joined = isinstance(report.get(key), list) and isinstance(value, list)
                report[key] = report[key] + value if joined else value
        # A full disk is one problem, however many services it has stopped.
        explained = self._need_room if report.get("storageError") else ()
        report["problems"][:0] = [
            f"{name} failed: {state.last_error}"
            for name, state in self.services.items()
            if not state.running and name not in explained
        ]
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
                ran_for = trio.current_time() - started
                self._note_failure(name, error, ran_for)
            state.running = False
            longest = LONGEST_DELAY_IF_FULL if name in self._need_room else LONGEST_DELAY
            await trio.sleep(backoff.next(ran_for=ran_for, at_most=longest))
            state.running = True
            state.restarts += 1

    def _note_failure(self, name: str, error: Exception, ran_for: float) -> None:
        """Records and logs a failure. A disk that stays full is logged only once per service."""
        full = is_storage_failure(first_cause(error))
        if not (full and name in self._need_room and ran_for < LONGEST_DELAY):
            self.services[name].last_error = log_failure(name, error)
        if full:
            self._need_room.add(name)
        else:
            self._need_room.discard(name)


def log_failure(what: str, error: Exception) -> str:
    """Logs a failure, and returns its cause in one line. Only a bug gets a traceback."""
    cause = first_cause(error)
    expected = isinstance(cause, UserError) or is_storage_failure(cause)
    summary = str(cause) if expected else type(cause).__name__
    log.error("%s failed: %s", what, summary, exc_info=None if expected else error)
    return summary
