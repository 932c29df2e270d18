"""Events about a conversation that do not come from its hooks, and so may repeat them."""

from petbridge.core.hooks import Hook

# The event types: read from a transcript by `sync`, or handed to Codex's notify program.
FROM_TRANSCRIPT = "transcript"
FROM_NOTIFY = "agent-turn-complete"
TYPES = (FROM_TRANSCRIPT, FROM_NOTIFY)


def ending_id(session_id: str, ending: Hook) -> str:
    """Returns the event id for a turn's end. Both sources use it, so the hub stores it once."""
    return f"{session_id[:64]}:{ending.turn[:64]}:end"
