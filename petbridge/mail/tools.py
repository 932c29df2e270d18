"""Whether an agent has petbridge's MCP tools. Checking reads settings files, so may be slow."""

import functools
from collections.abc import Hashable

from ding.session.info import SessionInfo


def has_tools(session: SessionInfo) -> bool:
    if session.brings_tools:
        return True
    # A vendor's profile has the same name as its connector.
    return session.profile is not None and _look(session.profile, session.cwd)


def agent_has_tools(source: str, workspace: str, process: Hashable | None) -> bool:
    """Cached for each known `process`, since an agent loads its tools only when it starts."""
    return _look_once(source, workspace, process) if process else _look(source, workspace)


@functools.lru_cache(maxsize=1024)
def _look_once(source: str, workspace: str, process: Hashable) -> bool:
    return _look(source, workspace)


def _look(source: str, workspace: str) -> bool:
    from petbridge.connectors.installer import has_mcp  # Slow to import.

    return has_mcp(source, workspace)
