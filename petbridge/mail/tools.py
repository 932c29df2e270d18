"""Whether a session's agent can be told to use the MCP tools."""

from ding.session.info import SessionInfo


def has_tools(session: SessionInfo) -> bool:
    from petbridge.connectors.installer import has_mcp  # Slow to import.

    # A vendor's profile has its connector's name.
    return session.profile is not None and has_mcp(session.profile, session.cwd)
