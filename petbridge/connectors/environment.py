"""The environment variables that the connectors declare, gathered over all vendors."""

import os

from petbridge.connectors import registry


def agent_marks() -> list[str]:
    """The variables that an agent, or a task's worker, sets for the commands that it runs."""
    return [*(name for each in registry.every() for name in each.marks), "PETBRIDGE_TASK"]


def inside_agent() -> str | None:
    """Returns the name of a variable that shows that an agent is running this command, or None.

    The check keeps an agent from answering for a person by accident, but not on purpose.
    """
    return next((name for name in agent_marks() if os.environ.get(name)), None)


def folder_variables() -> list[str]:
    """The variables that relocate a vendor's own files."""
    return [name for each in registry.every() for name in each.folder_variables]
