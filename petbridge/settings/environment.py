"""The environment variables that override the config file."""

from collections.abc import Callable


def _number(text: str) -> object:
    return int(text) if text.isdecimal() and len(text) < 20 else text


def _milliseconds(text: str) -> object:
    return f"{text}ms" if text[-1].isdecimal() else text


def _switch(text: str) -> object:
    return text.lower() in ("1", "true", "yes", "on")


def _list(text: str) -> object:
    return [item.strip() for item in text.split(",") if item.strip()]


# For each variable: its table, its key, and a parser from its text to a config value. If two set
# the same key, the later wins. An empty variable counts as unset.
VARIABLES: dict[str, tuple[str, str, Callable[[str], object]]] = {
    "PET_BRIDGE_HOST": ("bridge", "host", str),
    "PET_BRIDGE_PORT": ("bridge", "port", _number),
    "PET_BRIDGE_TOKEN": ("bridge", "token", str),
    "PET_BRIDGE_LOG": ("bridge", "log", str),
    "PET_BRIDGE_STORE_RAW": ("bridge", "store_raw", _switch),
    "PET_BRIDGE_CORS_ORIGIN": ("bridge", "allowed_origins", _list),
    "PET_BRIDGE_MAX_EVENTS": ("bridge", "max_events", _number),
    "PET_BRIDGE_MAX_NOTIFICATIONS": ("bridge", "max_notifications", _number),
    "PET_BRIDGE_MAX_BODY_BYTES": ("bridge", "max_body_bytes", _number),
    "PET_BRIDGE_MAX_MESSAGE_CHARS": ("bridge", "max_message_chars", _number),
    "XIAOZHI_WEBHOOK_TIMEOUT_MS": ("bridge", "sink_timeout", _milliseconds),
    "PET_BRIDGE_SINK_TIMEOUT_MS": ("bridge", "sink_timeout", _milliseconds),
    "PET_BRIDGE_OUTBOX_MAX": ("bridge", "max_outbox", _number),
    "PET_NOTIFY_STATUSES": ("notifications", "statuses", _list),
    "PET_NOTIFY_THROTTLE_MS": ("notifications", "throttle", _milliseconds),
    "ST_ROOT": ("ding", "root", str),
}
