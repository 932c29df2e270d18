"""The hook protocol that Claude Code began and Codex follows."""

from msgspec.structs import replace

from petbridge.connectors.connector import HOOK_TIMEOUT, PERMISSION_TIMEOUT, Connector, Reply
from petbridge.connectors.install.documents import Document
from petbridge.connectors.install.parts import HookGroup, Part
from petbridge.connectors.install.setup import Setup
from petbridge.connectors.payload import Payload, text
from petbridge.core.hooks import Hook, Step
from petbridge.core.requests import Verdict

SHARED_STEPS = {
    "SessionStart": Step.START,
    "UserPromptSubmit": Step.PROMPT,
    "PreToolUse": Step.TOOL,
    "PermissionRequest": Step.PERMISSION,
    "PostToolUse": Step.TOOL_END,
    "Stop": Step.STOP,
    "SubagentStart": Step.TOOL,
    "SubagentStop": Step.TOOL_END,
    "PreCompact": Step.COMPACT,
    "PostCompact": Step.COMPACT_END,
    "SessionEnd": Step.END,
}
# An allow from outside would swallow these tools' dialogs, and answer nothing.
QUESTIONS = {"AskUserQuestion", "ExitPlanMode", "request_user_input"}
# Codex allows the last two no longer.
_TIMEOUTS = {"PermissionRequest": PERMISSION_TIMEOUT, "Interrupt": 3, "SessionEnd": 3}


class ClaudeStyle(Connector):
    def reduce(self, payload: Payload, event: str = "") -> Hook | None:
        hook = super().reduce(payload, event)
        return replace(hook, plan=True) if hook and hook.tool == "ExitPlanMode" else hook

    def step(self, name: str, payload: Payload) -> Step | None:
        if name == "SessionStart" and payload.get("source") == "compact":
            return Step.NOTHING  # It can come in the middle of a turn.
        if name == "SessionEnd" and payload.get("reason") in ("clear", "resume"):
            return Step.CLEAR
        if name == "PermissionRequest" and text(payload.get("tool_name")) in QUESTIONS:
            return Step.QUESTION
        return super().step(name, payload)

    def request(self, tool: str, arguments: object) -> str:
        # A question's input has gained its answers by the time it ends.
        return super().request(tool, None if tool in QUESTIONS else arguments)

    def decision(self, verdict: Verdict, reason: str = "") -> Reply:
        decision: Reply = {"behavior": verdict}
        if verdict == "deny":
            decision["message"] = reason or "The user refused this."
        return {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}}

    def context(self, words: str) -> Reply:
        return {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": words}}

    def carry_on(self, words: str) -> Reply:
        return {"decision": "block", "reason": words}

    def hooks(self, document: Document, setup: Setup) -> list[Part]:
        """None is async: those arrive out of order, and cannot answer."""
        hook = {"type": "command", "command": setup.command(self.name)}
        timeouts = {event: _TIMEOUTS.get(event, HOOK_TIMEOUT) for event in self.steps}
        return [
            HookGroup(document, ["hooks", e], hook | {"timeout": timeouts[e]}) for e in timeouts
        ]
