"""Reading Claude Code's state from its own files. No conversation text leaves this module."""

import os

from petbridge.connectors.payload import MAX_PATH, Payload, at, items, text
from petbridge.core.agents import State
from petbridge.core.causes import cause_of
from petbridge.core.hooks import Hook, Step

STATUSES = {
    "busy": State.WORKING,
    "waiting": State.WAITING,
    "idle": State.IDLE,
    "shell": State.IDLE,  # idle, with a shell running in the background
}
INTERRUPTED = ("[Request interrupted by user]", "[Request interrupted by user for tool use]")


def status_file(transcript: str, pid: int) -> str:
    """`sessions/PID.json`, beside the `projects` folder that holds its transcript."""
    return os.path.normpath(f"{transcript}/../../../sessions/{pid}.json")


def reduce_record(record: Payload) -> Hook | None:
    """Every record has the session's id and workspace, but only user rows name their turn."""
    if record.get("isSidechain") or record.get("isMeta") or record.get("isCompactSummary"):
        return None
    step = _step(record)
    if step is None:
        return None
    return Hook(
        source="claude-code",
        name=text(record.get("type")),
        step=step,
        session_id=text(record.get("sessionId")),
        turn=text(record.get("promptId")),
        workspace=text(record.get("cwd"), MAX_PATH),
        cause=cause_of(record.get("error")) if step is Step.FAILURE else "",
    )


def _step(record: Payload) -> Step | None:
    if record.get("type") == "assistant":
        if record.get("isApiErrorMessage"):
            return Step.FAILURE
        return Step.STOP if at(record, "message", "stop_reason") == "end_turn" else Step.TOOL
    if record.get("type") != "user":
        return None
    content = at(record, "message", "content")
    blocks = items(content)
    if any(at(block, "text") in INTERRUPTED for block in blocks):
        return Step.INTERRUPT
    if any(at(block, "type") == "tool_result" for block in blocks):
        return Step.TOOL_END
    # A slash command and its output are user rows too, but start no turn.
    return None if text(content).startswith(("<command-", "<local-command-")) else Step.PROMPT
