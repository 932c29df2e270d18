"""A guard rail that keeps an agent from answering for a person by accident."""

import os

_AGENT_VARIABLES = ("CODEX_THREAD_ID", "CLAUDE_CODE_SESSION_ID", "PETBRIDGE_TASK")


def inside_agent() -> str | None:
    """The variable which shows that an agent is running this command, if any does."""
    return next((name for name in _AGENT_VARIABLES if os.environ.get(name)), None)
