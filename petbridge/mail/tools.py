"""Whether an agent can be told to use the MCP tools. It reads settings files, so may be slow."""

import functools
from collections.abc import Hashable

from ding.session.info import SessionInfo


def has_tools(session: SessionInfo) -> bool:
    if session.brings_tools:
        return True
    # A vendor's profile has its connector's name.
    return session.profile is not None and _look(session.profile, session.cwd)


def agent_has_tools(source: str, workspace: str, process: Hashable | None) -> bool:
    """Looked up once for each known `process`: an agent loads its tools when it starts."""
    return _look_once(source, workspace, process) if process else _look(source, workspace)


@functools.lru_cache(maxsize=1024)
def _look_once(source: str, workspace: str, process: Hashable) -> bool:
    return _look(source, workspace)


def _look(source: str, workspace: str) -> bool:
    from petbridge.connectors.installer import has_mcp  # Slow to import.

    return has_mcp(source, workspace)
