"""The environment variables that the connectors declare, gathered over all vendors."""

import os

from petbridge.connectors import registry


def agent_marks() -> list[str]:
    """The variables that an agent, or a task's worker, sets for the commands that it runs."""
    return [*(name for each in registry.every() for name in each.marks), "PETBRIDGE_TASK"]


def inside_agent() -> str | None:
    """The variable which shows that an agent is running this command, if any does.

    It keeps an agent from answering for a person by accident. It cannot stop one that means to.
    """
    return next((name for name in agent_marks() if os.environ.get(name)), None)


def folder_variables() -> list[str]:
    """Those that move a vendor's own files."""
    return [name for each in registry.every() for name in each.folder_variables]
