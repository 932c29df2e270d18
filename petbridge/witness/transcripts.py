"""Following the JSONL files that agents write: Codex's rollouts and Claude Code's transcripts.

A record becomes a `Hook`, so nothing that was said in it gets any further.
"""

import os
from collections.abc import Callable, Iterator

from petbridge.connectors.payload import MAX_PATH, Payload, at, items, parse, percent, text
from petbridge.core.agents import Usage
from petbridge.core.hooks import Hook, Step

# Bytes. Of more than this that is new, only the end is read.
MAX_READ = 4 * 2**20

_CODEX_STEPS = {
    "task_started": Step.PROMPT,
    "task_complete": Step.STOP,
    "turn_aborted": Step.INTERRUPT,
    "token_count": Step.NOTHING,
}
_FIVE_HOURS, _SEVEN_DAYS = 300, 10080
_INTERRUPTED = ("[Request interrupted by user]", "[Request interrupted by user for tool use]")


def size_of(path: str) -> int:
    """0 unless it is a regular file: opening a pipe would never return."""
    try:
        return os.path.getsize(path) if os.path.isfile(path) else 0
    except OSError:
        return 0


def read_from(path: str, offset: int) -> tuple[Iterator[Payload], int]:
    """The whole records after `offset`, and the offset to go on from.

    A file that has shrunk is read from its start. One that cannot be read has nothing new.
    """
    size = size_of(path)
    if size in (0, offset):
        return iter(()), offset
    start = max(offset if offset < size else 0, size - MAX_READ)
    try:
        with open(path, "rb") as file:
            file.seek(start)
            *lines, unfinished = file.read(size - start).split(b"\n")
    except OSError:
        return iter(()), offset
    return filter(None, map(parse, lines)), size - len(unfinished)


def read_whole(path: str) -> Payload:
    """A small JSON file. Empty if it is missing, or caught half written."""
    if not 0 < size_of(path) <= MAX_READ:
        return {}
    try:
        with open(path, "rb") as file:
            return parse(file.read(MAX_READ))
    except OSError:
        return {}


def codex_record(record: Payload) -> Hook | None:
    """Only the first record, a START, has the session's id and workspace."""
    payload = record.get("payload")
    if record.get("type") == "session_meta":
        return Hook(
            source="codex",
            name="session_meta",
            step=Step.START,
            session_id=text(at(payload, "id")),
            workspace=text(at(payload, "cwd"), MAX_PATH),
        )
    name = text(at(payload, "type"))
    if record.get("type") != "event_msg" or name not in _CODEX_STEPS:
        return None
    failed = name == "task_complete" and at(payload, "error")
    return Hook(
        source="codex",
        name=name,
        step=Step.FAILURE if failed else _CODEX_STEPS[name],
        turn=text(at(payload, "turn_id")),
        usage=_codex_usage(payload),
    )


def claude_record(record: Payload) -> Hook | None:
    """Each has the session's id and workspace. Only a user's rows name their turn."""
    if record.get("isSidechain") or record.get("isMeta") or record.get("isCompactSummary"):
        return None
    step = _claude_step(record)
    if step is None:
        return None
    return Hook(
        source="claude-code",
        name=text(record.get("type")),
        step=step,
        session_id=text(record.get("sessionId")),
        turn=text(record.get("promptId")),
        workspace=text(record.get("cwd"), MAX_PATH),
    )


READERS: dict[str, Callable[[Payload], Hook | None]] = {
    "codex": codex_record,
    "claude-code": claude_record,
}


def _claude_step(record: Payload) -> Step | None:
    if record.get("type") == "assistant":
        if record.get("isApiErrorMessage"):
            return Step.FAILURE
        return Step.STOP if at(record, "message", "stop_reason") == "end_turn" else Step.TOOL
    if record.get("type") != "user":
        return None
    content = at(record, "message", "content")
    blocks = items(content)
    if any(at(block, "text") in _INTERRUPTED for block in blocks):
        return Step.INTERRUPT
    if any(at(block, "type") == "tool_result" for block in blocks):
        return Step.TOOL_END
    # A slash command and its output are a user's rows too, and start no turn.
    return None if text(content).startswith(("<command-", "<local-command-")) else Step.PROMPT


def _codex_usage(payload: object) -> Usage | None:
    used = at(payload, "info", "last_token_usage", "total_tokens")
    window = at(payload, "info", "model_context_window")
    known = isinstance(used, int) and isinstance(window, int) and used >= 0 and window > 0
    limits = [at(payload, "rate_limits", name) for name in ("primary", "secondary")]

    def used_of(minutes: int) -> float | None:
        matching = (limit for limit in limits if at(limit, "window_minutes") == minutes)
        return percent(at(next(matching, None), "used_percent"))

    context = round(100 * min(used, window) / window, 1) if known else None
    usage = Usage(context, used_of(_FIVE_HOURS), used_of(_SEVEN_DAYS))
    return None if usage == Usage() else usage
