"""Cursor. It runs Claude Code's hooks, so it has nothing of its own to install."""

from typing import ClassVar

from petbridge.connectors.connector import Connector
from petbridge.connectors.payload import Payload, items, text
from petbridge.core.hooks import Hook, Step

_ENDINGS = {"aborted": Step.INTERRUPT, "error": Step.FAILURE}


class Cursor(Connector):
    name = "cursor"
    title = "Cursor"
    marks = ("CURSOR_AGENT",)
    next_step = (
        "It runs Claude Code's hooks, if its setting for third-party configs is on and your "
        "account has that feature: add claude-code."
    )
    steps: ClassVar = {
        "sessionStart": Step.START,
        "beforeSubmitPrompt": Step.PROMPT,
        "userPromptSubmit": Step.PROMPT,
        "preToolUse": Step.TOOL,
        "postToolUse": Step.TOOL_END,
        "postToolUseFailure": Step.TOOL_END,
        "stop": Step.STOP,
        "sessionEnd": Step.END,
    }
    fields: ClassVar = {"turn": "generation_id"}

    def reduce(self, payload: Payload, event: str = "") -> Hook | None:
        usual = {
            "session_id": payload.get("conversation_id") or payload.get("session_id"),
            "cwd": next(iter(items(payload.get("workspace_roots"))), payload.get("cwd")),
        }
        return super().reduce(payload | usual, event)

    def step(self, name: str, payload: Payload) -> Step | None:
        # Accept Cursor's camelCase event names and Claude Code's PascalCase ones.
        step = super().step(name[:1].lower() + name[1:], payload)
        return _ENDINGS.get(text(payload.get("status")), step) if step is Step.STOP else step


CONNECTOR = Cursor()
