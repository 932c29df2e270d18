"""Whether `$ST_AGENT` is this MCP server's agent's own, or has merely been inherited."""

import functools
import os

from ding.paths import state_home
from petbridge.connectors import registry
from petbridge.hooks.envelope import Sender
from petbridge.hooks.origin import ancestors_of, trace, variable_of


@functools.cache
def why_not_own(name: str) -> str:
    """Empty if it is. The rule is the one that decides which hooks get mail."""
    ancestors = list(ancestors_of(os.getppid()))
    agents = registry.programs_among(line for _, line in ancestors)
    if not agents:
        return ""
    place, program = agents[0]
    if variable_of(ancestors[place][0], "ST_AGENT") != name:
        return ""  # The agent's settings name it for this server.
    origin = trace(state_home(), program.connector.name, Sender.here(os.getpid(), os.getppid()))
    if origin.inbox == name:
        return ""
    if origin.shared:
        return (
            f"{name} may be another agent's name, since a shared daemon serves this one. "
            "The user can start you with `petbridge pty run`, or with --no-daemon."
        )
    return f"{name} is the agent that started you. To have mail, you need an ST_AGENT of your own."
