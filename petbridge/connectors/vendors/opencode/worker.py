"""OpenCode as a worker. Left alone, it runs commands and edits files without asking."""

import json
from collections.abc import Mapping

from petbridge.bundled import bundled
from petbridge.connectors.payload import items, parse
from petbridge.connectors.workers.acp import Acp
from petbridge.connectors.workers.driver import WorkerKind, runs
from petbridge.connectors.workers.types import Launch
from petbridge.settings.workers import Worker

# With a wildcard, a key comes after the user's own for that tool, and does not replace it.
# A subagent's requests never reach an ACP client, so the `task` tool, which starts one, is off.
_RULES = {"bash*": "ask", "edit*": "ask", "webfetch*": "ask", "task*": "deny"}


def kind(vendor: str) -> WorkerKind:
    def launch(worker: Worker, env: Mapping[str, str]) -> Launch:
        return runs(vendor, "acp", ask_env=_asking(vendor.upper(), env))(worker, env)

    return WorkerKind(Acp, launch)


def _asking(prefix: str, env: Mapping[str, str]) -> dict[str, str]:
    """Each variable keeps what the user has in it. With no plugin, the rules still ask."""
    rules, config = f"{prefix}_PERMISSION", f"{prefix}_CONFIG_CONTENT"
    asking = {rules: json.dumps({**parse(env.get(rules, "")), **_RULES})}
    theirs = parse(env.get(config, ""))
    if theirs or not env.get(config):
        plugin = (bundled("hooks") / "plugins/opencode-worker/denials.js").as_uri()
        asking[config] = json.dumps({**theirs, "plugin": [*items(theirs.get("plugin")), plugin]})
    return asking
