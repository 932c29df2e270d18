"""Reading whether the user has trusted our hooks in Codex. Only Codex writes that setting."""

import hashlib
import json
import re

from petbridge.connectors.install.documents import Data, Document
from petbridge.connectors.install.setup import is_our_command
from petbridge.connectors.payload import at, items


def all_trusted(hooks: Document, config: Document) -> bool:
    states = at(config.read(), "hooks", "state")
    # Codex names the file by its folder's real path.
    files = {hooks.path, hooks.path.parent.resolve() / hooks.path.name}

    def trusted(event: str, place: str, hook: Data) -> bool:
        recorded = [at(states, f"{file}:{event}:{place}") for file in files]
        return any(
            at(state, "trusted_hash") == hook_hash(event, hook)
            and at(state, "enabled") is not False
            for state in recorded
        )

    return all(
        trusted(snake_case(event), f"{g}:{h}", hook)
        for event, groups in hooks.read()["hooks"].items()
        for g, group in enumerate(items(groups))
        for h, hook in enumerate(items(at(group, "hooks")))
        if is_our_command(at(hook, "command"))
    )


def snake_case(event: str) -> str:
    return re.sub(r"\B(?=[A-Z])", "_", event).lower()


def hook_hash(event: str, hook: Data) -> str:
    identity = {"event_name": event, "hooks": [{"async": False} | hook]}
    text = json.dumps(identity, ensure_ascii=False, separators=(",", ":"), sort_keys=True)
    return f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"
