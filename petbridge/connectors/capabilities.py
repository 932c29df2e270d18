"""What petbridge can do with a vendor's program.

A connector has every capability but those that its `lacks` names, each with the reason. The table
in docs/connectors.md is written from that, and tests/e2e/test_capabilities.py proves each "yes".
"""

from enum import Enum


class Capability(Enum):
    """Each value says what a "yes" promises."""

    STATE = "A turn reads `working`, then `done`"
    WAITING = "A permission dialog reads `waiting`"
    ERROR = "A turn that the model's API refuses reads `error`"
    START = "`start` runs it connected, with no edit to its settings"
    MAIL = "A message wakes it at rest"
    TOOLS = "It has the mail tools, and they need no approval"
    PROMPT = "`prompt` gives it a turn, with the text unchanged"
    INTERRUPT = "`interrupt` ends its turn"
    READ = "`read` and `prompt --wait` give its reply"
    RESUME = "`resume` brings its conversation back"
    PERMISSIONS = "`requests` shows the command in question, and `answer` allows or denies it"
    QUESTIONS = "`requests` shows its question, and `answer` answers it"
    WORKER = "It does a task with no config, asks before a command, and can be continued"


def all_but(*kept: Capability, reason: str) -> dict[Capability, str]:
    """Builds `Connector.lacks` for a connector that has only the `kept` capabilities."""
    return {capability: reason for capability in Capability if capability not in kept}
