"""Reading Codex's state from its rollout's records. No conversation text leaves this module."""

from petbridge.connectors.payload import MAX_PATH, Payload, at, percent, resets_of, text
from petbridge.core.agents import Usage
from petbridge.core.causes import cause_of
from petbridge.core.hooks import Hook, Step

_STEPS = {
    "task_started": Step.PROMPT,
    "task_complete": Step.STOP,
    "turn_aborted": Step.INTERRUPT,
    "token_count": Step.NOTHING,
}
_FIVE_HOURS, _SEVEN_DAYS = 300, 10080


def reduce_record(record: Payload) -> Hook | None:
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
    if record.get("type") != "event_msg" or name not in _STEPS:
        return None
    failed = name == "task_complete" and at(payload, "error")
    return Hook(
        source="codex",
        name=name,
        step=Step.FAILURE if failed else _STEPS[name],
        turn=text(at(payload, "turn_id")),
        cause=cause_of(failed) if failed else "",
        usage=_usage(payload),
    )


def _usage(payload: object) -> Usage | None:
    used = at(payload, "info", "last_token_usage", "total_tokens")
    window = at(payload, "info", "model_context_window")
    known = isinstance(used, int) and isinstance(window, int) and used >= 0 and window > 0
    limits = [at(payload, "rate_limits", name) for name in ("primary", "secondary")]

    windows = [
        next((limit for limit in limits if at(limit, "window_minutes") == minutes), None)
        for minutes in (_FIVE_HOURS, _SEVEN_DAYS)
    ]
    five_hours, seven_days = (percent(at(each, "used_percent")) for each in windows)
    context = round(100 * min(used, window) / window, 1) if known else None
    usage = Usage(context, five_hours, seven_days, resets_of(*windows))
    return None if usage == Usage() else usage
