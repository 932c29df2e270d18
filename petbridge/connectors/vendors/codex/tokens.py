"""How many tokens a conversation has used, by its rollout."""

from pathlib import Path

from msgspec.structs import fields

from petbridge.connectors.payload import at
from petbridge.connectors.records import read_from
from petbridge.connectors.vendors.codex import rollout
from petbridge.connectors.workers.driver import number
from petbridge.connectors.workers.types import Tokens

# Codex's key for each count in `Tokens`.
_KEYS = {
    field.name: field.name.replace("reasoning", "reasoning_output") for field in fields(Tokens)[1:]
}


def tokens_used(codex_home: Path, conversation: str) -> dict[str, int] | None:
    """Token totals, keyed by the fields of `Tokens`. None if the rollout has none. Blocking."""
    path, totals = rollout.find(codex_home, conversation), None
    for record in read_from(path, 0)[0] if path else ():
        if record.get("type") == "session_meta":
            totals = dict.fromkeys(_KEYS.values(), 0)
        totals = at(record, "payload", "info", "total_token_usage") or totals
    counts = {name: number(at(totals, key)) for name, key in _KEYS.items()}
    return {name: count for name, count in counts.items() if count is not None} or None
