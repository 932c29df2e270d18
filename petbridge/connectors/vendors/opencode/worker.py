"""OpenCode as a worker. By default it runs commands and edits files without asking."""

import json
from collections.abc import Mapping

from petbridge.connectors.payload import items, parse
from petbridge.connectors.workers.acp import Acp
from petbridge.connectors.workers.driver import WorkerKind, runs
from petbridge.connectors.workers.types import Launch
from petbridge.settings.bundled import bundled
from petbridge.settings.workers import Worker

# The wildcard makes each key differ from the user's for that tool, so ours comes after it instead
# of replacing it. A subagent's requests never reach an ACP client, so the `task` tool, which starts
# one, is off.
_RULES = {"bash*": "ask", "edit*": "ask", "webfetch*": "ask", "task*": "deny"}


def kind(vendor: str) -> WorkerKind:
    def launch(worker: Worker, env: Mapping[str, str]) -> Launch:
        return runs(vendor, "acp", ask_env=_asking(vendor.upper(), env))(worker, env)

    return WorkerKind(Acp, launch)


def _asking(prefix: str, env: Mapping[str, str]) -> dict[str, str]:
    """Variables that make OpenCode ask, merged with the user's. The rules need no plugin."""
    rules, config = f"{prefix}_PERMISSION", f"{prefix}_CONFIG_CONTENT"
    asking = {rules: json.dumps({**parse(env.get(rules, "")), **_RULES})}
    theirs = parse(env.get(config, ""))
    if theirs or not env.get(config):
        plugin = (bundled("hooks") / "plugins/opencode-worker/denials.js").as_uri()
        asking[config] = json.dumps({**theirs, "plugin": [*items(theirs.get("plugin")), plugin]})
    return asking
