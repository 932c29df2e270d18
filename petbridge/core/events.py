"""The Event record, and how a posted body is normalised into one."""

import math
import re
from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType, field

from petbridge.core.ids import new_id
from petbridge.core.keys import project_of
from petbridge.core.times import iso
from petbridge.core.untrusted import BadInput

MAX_NAME = 200
MAX_PATH = 1024

_HOOK_STATUS = {
    "SessionStart": "started",
    "UserPromptSubmit": "thinking",
    "PreToolUse": "working",
    "PostToolUse": "working",
    "Notification": "needs-attention",
    "Stop": "completed",
}
# In a SessionStart payload, `source` says how the conversation began, not who sent it.
_START_KINDS = ("startup", "resume", "clear", "compact")
_SECRET_KEY = re.compile(
    r"token|secret|password|authorization|cookie|credential|(api|private)[_-]?key", re.IGNORECASE
)


class Event(Struct, frozen=True, kw_only=True, rename="camel", gc=False):
    id: str
    time: str
    source: str
    type: str
    status: str
    message: str
    task: str = ""
    workspace: str = ""
    session_id: str = ""
    tool: str = ""
    progress: int | float | None = None
    notify: bool | UnsetType = UNSET
    raw: dict[str, Any] | UnsetType = UNSET
    # The linked host where the event happened. Unset for this host.
    link: str | UnsetType = UNSET


class PostedNotification(Struct):
    message: str | None = None


class Posted(Struct):
    """An event as a caller sends it, or a hook's payload. Other keys are ignored."""

    id: Annotated[str, Meta(max_length=MAX_NAME)] | None = None
    time: str | None = None
    source: str | None = None
    type: str | None = None
    status: str | None = None
    message: str | None = None
    task: str | None = None
    workspace: str | None = None
    session: str | None = field(default=None, name="sessionId")
    tool: str | None = None
    progress: int | float | str | None = None
    notify: bool | None = None
    cwd: str | None = None
    session_id: str | None = None
    tool_name: str | None = None
    codex_task: str | None = field(default=None, name="codexTask")
    hook_event_name: str | None = None
    notification: PostedNotification | None = None
    transcript_path: str | None = None
    thread: str | None = field(default=None, name="codexThreadId")
    codex_thread_id: str | None = None


def normalise(posted: Posted, now: float, max_message: int) -> Event:
    """Builds the Event. `Posted` has no field for a prompt, tool input or reply: none is kept."""
    hook = posted.hook_event_name or ""
    return Event(
        id=posted.id or new_id(now),
        time=(posted.time or iso(now))[:MAX_NAME],
        source=_source(posted)[:MAX_NAME],
        type=(posted.type or hook or "status")[:MAX_NAME],
        status=(posted.status or _HOOK_STATUS.get(hook, "event"))[:MAX_NAME],
        message=_cut(posted.message or _summary(posted), max_message),
        task=(posted.task or posted.codex_task or "")[:MAX_NAME],
        workspace=(posted.workspace or posted.cwd or "")[:MAX_PATH],
        session_id=(posted.session or posted.session_id or "")[:MAX_NAME],
        tool=(posted.tool or posted.tool_name or "")[:MAX_NAME],
        progress=_progress(posted.progress),
        notify=UNSET if posted.notify is None else posted.notify,
    )


def task_of(event: Event) -> str:
    return event.task or event.session_id or project_of(event.workspace) or "agent-task"


def redact(value: Any) -> Any:
    if isinstance(value, list):
        return [redact(item) for item in value]
    if isinstance(value, dict):
        return {k: "[redacted]" if _SECRET_KEY.search(k) else redact(v) for k, v in value.items()}
    return value


def _source(posted: Posted) -> str:
    starting = posted.hook_event_name == "SessionStart" and posted.source in _START_KINDS
    if posted.source and not starting:
        return posted.source
    if posted.hook_event_name or posted.session_id or posted.transcript_path:
        return "claude-code"
    return "codex" if posted.thread or posted.codex_thread_id else "unknown"


def _summary(posted: Posted) -> str:
    if posted.notification and posted.notification.message:
        return posted.notification.message
    if posted.hook_event_name == "UserPromptSubmit":
        return "Prompt submitted"
    if posted.tool_name:
        return f"{posted.hook_event_name or 'Tool'}: {posted.tool_name}"
    return posted.hook_event_name or "Agent event received"


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "..."


def _progress(value: float | str | None) -> int | float | None:
    if value is None or value == "":
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise BadInput("Expected a number - at `$.progress`.")
    return int(number) if number.is_integer() and abs(number) < 2**53 else number
