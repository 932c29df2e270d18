"""The two ways that delegation goes wrong, with codex-zcode-bridge's codes."""

from petbridge.core.access import Refusal

_HTTP_STATUS = {"task_invalid": 400, "task_not_found": 404, "bridge_busy": 429}


class Refused(Refusal):
    """A request that changed nothing."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(_HTTP_STATUS.get(code, 409), code, message)


class Failed(Exception):
    """What ended an attempt, or a question to a worker, early."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message


def invalid(message: str) -> Refused:
    return Refused("task_invalid", message)


def wrong_state(message: str) -> Refused:
    return Refused("task_state", message)


def flood(limit: str) -> Failed:
    return Failed("worker_error", f"The worker flooded: over {limit}.")
