"""Reading codex-pet-bridge's files. They are never changed, and prompts in them are dropped."""

import hashlib
import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ding.errors import UserError
from ding.files import write_atomically
from ding.paths import private_folder, state_home
from petbridge.settings import variables

MAX_OLD_FILE = 64 * 2**20
# codex-pet-bridge's hub wrote this message, followed by the start of the user's prompt.
_PROMPT = "Prompt submitted"


def old_queue_file(named: Path | None = None) -> Path:
    usual = variables.text("PET_NOTIFY_QUEUE", "~/.codex-pet-bridge/notify-outbox.jsonl")
    return Path(os.path.expanduser(named or usual)).absolute()


def old_state_file() -> Path:
    named = variables.text("PET_BRIDGE_STATE", "bridge-state.json")
    return Path(os.path.expanduser(named)).absolute()


def read_old(file: Path) -> bytes:
    """Returns the file's bytes, or b"" if there is no such file."""
    try:
        if not os.path.isfile(file):
            return b""
        if file.stat().st_size > MAX_OLD_FILE:
            raise UserError(f"{file} is over the limit of {MAX_OLD_FILE // 2**20} MiB.")
        return file.read_bytes()
    except OSError as error:
        raise UserError(f"{file} cannot be read: {error.strerror}.") from None


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def without_prompt(record: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in record.items() if key != "raw"}
    quotes_prompt = str(kept.get("message")).startswith(f"{_PROMPT}: ")
    return kept | {"message": _PROMPT} if quotes_prompt else kept


def take_old_queue(file: Path, put: Callable[[dict[str, Any]], object]) -> int:
    """Call `put` with each event in `file` that this state folder has not imported before."""
    lines = {digest(line): line for line in map(bytes.strip, read_old(file).splitlines()) if line}
    if not lines:
        return 0
    record = state_home() / "taken-over" / f"{digest(os.fsencode(file))}.json"
    try:
        taken = set(json.loads(record.read_bytes())["lines"])
    except (FileNotFoundError, ValueError):
        taken = set()
    new = [_reduced(line, key) for key, line in lines.items() if key not in taken]
    for event in filter(None, new):
        put(event)
    if new:
        private_folder(record.parent)
        write_atomically(record, json.dumps({"version": 1, "lines": list(lines)}).encode())
    return sum(map(bool, new))


def _reduced(line: bytes, key: str) -> dict[str, Any] | None:
    """Parse a queued line, keeping only event fields: the old hook queued its whole payload."""
    import msgspec

    from petbridge.core.events import Posted, normalise
    from petbridge.core.untrusted import BadInput, checked, decode_json

    try:
        record = checked(decode_json(line), dict[str, Any])
        usual = {"id": f"old-{key}", "time": record.get("_queuedAt")}
        posted = checked(usual | without_prompt(record), Posted)
        return dict(msgspec.to_builtins(normalise(posted, time.time(), variables.max_message())))
    except BadInput:
        return None
