"""The hook protocol that Claude Code introduced, and that Codex and Qwen Code follow."""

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
# Tools that ask the user something. A plain "allow" from a hook would not answer their dialogs,
# only swallow them.
QUESTIONS = {"AskUserQuestion", "ExitPlanMode", "request_user_input"}
# Seconds. Codex allows at most 3 for Interrupt and SessionEnd.
_TIMEOUTS = {"PermissionRequest": PERMISSION_TIMEOUT, "Interrupt": 3, "SessionEnd": 3}


class ClaudeStyle(Connector):
    def reduce(self, payload: Payload, event: str = "") -> Hook | None:
        hook = super().reduce(payload, event)
        return replace(hook, plan=True) if hook and hook.tool == "ExitPlanMode" else hook

    def step(self, name: str, payload: Payload) -> Step | None:
        if name == "SessionStart" and payload.get("source") == "compact":
            return Step.NOTHING  # Compaction can happen in the middle of a turn.
        if name == "SessionEnd" and payload.get("reason") in ("clear", "resume"):
            return Step.CLEAR
        if name == "PermissionRequest" and text(payload.get("tool_name")) in QUESTIONS:
            return Step.QUESTION
        return super().step(name, payload)

    def request(self, tool: str, arguments: object) -> str:
        # Leave a question's input out of the digest: the answers are added to it before the call
        # ends.
        return super().request(tool, None if tool in QUESTIONS else arguments)

    def decision(self, verdict: Verdict, reason: str = "") -> Reply:
        decision: Reply = {"behavior": verdict}
        if verdict == "deny":
            decision["message"] = reason or "The user refused this."
        return {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}}

    def context(self, words: str) -> Reply:
        return {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": words}}

    def prompt_context(self, words: str) -> Reply:
        told = {"hookEventName": "UserPromptSubmit", "additionalContext": words}
        return {"hookSpecificOutput": told}

    def continue_reply(self, words: str) -> Reply:
        return {"decision": "block", "reason": words}

    def hooks(self, document: Document, setup: Setup) -> list[Part]:
        """One hook per event, all synchronous: async ones arrive out of order and cannot reply."""
        hook = {"type": "command", "command": setup.command(self.name)}
        timeouts = {event: _TIMEOUTS.get(event, HOOK_TIMEOUT) for event in self.steps}
        return [
            HookGroup(document, ["hooks", e], hook | {"timeout": timeouts[e]}) for e in timeouts
        ]
