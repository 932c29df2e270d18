"""Delegation's errors. The codes are codex-zcode-bridge's."""

from petbridge.connectors.workers.types import Failed
from petbridge.core.access import Refusal

_HTTP_STATUS = {"task_invalid": 400, "task_not_found": 404, "bridge_busy": 429}


class Refused(Refusal):
    """A request was refused, and nothing was changed."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(_HTTP_STATUS.get(code, 409), code, message)


def invalid(message: str) -> Refused:
    return Refused("task_invalid", message)


def wrong_state(message: str) -> Refused:
    return Refused("task_state", message)


def flood(limit: str) -> Failed:
    return Failed("worker_error", f"The worker was stopped for sending over {limit}.")
