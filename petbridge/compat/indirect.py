"""Events about a conversation that do not come from its hooks, and so may repeat them."""

from petbridge.core.hooks import Hook

# Their types: read from a transcript by `sync`, or handed to Codex's notify program.
FROM_TRANSCRIPT = "transcript"
FROM_NOTIFY = "agent-turn-complete"
TYPES = (FROM_TRANSCRIPT, FROM_NOTIFY)


def ending_id(session_id: str, ending: Hook) -> str:
    """The same from both, so that the hub stores the end of a turn once."""
    return f"{session_id[:64]}:{ending.turn[:64]}:end"
