"""Starting another copy of this program."""

import sys


def module_command(module: str) -> list[str]:
    """The command that runs `module`. The one-file binary accepts the same arguments.

    `-P` keeps the working folder off the import path: it is often a cloned repository.
    """
    return [sys.executable, "-P", "-m", module]
