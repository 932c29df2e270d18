"""Restoring the permissions and model of Codex's last turn, which launch flags would override."""

from collections.abc import Sequence

from petbridge.connectors.connector import Freedom
from petbridge.connectors.history import MAX_SCAN
from petbridge.connectors.payload import at, text
from petbridge.connectors.vendors.codex import rollout
from petbridge.connectors.vendors.codex.arguments import COMMAND_LINE

_MODEL = ("--model", "-m")
_PERMISSIONS = (
    *("--sandbox", "-s", "--ask-for-approval", "-a", "--full-auto", "--yolo"),
    "--dangerously-bypass-approvals-and-sandbox",
)
_SANDBOXES = ("read-only", "workspace-write", "danger-full-access")


def freedom(path: str) -> Freedom:
    last = _last_context(path)
    sandbox, approval = text(at(last, "sandbox_policy", "type")), text(at(last, "approval_policy"))
    if at(last, "collaboration_mode", "mode") == "plan":
        return Freedom.PLANS
    if sandbox == "danger-full-access" and approval == "never":
        return Freedom.ALL
    may_write = sandbox in _SANDBOXES[1:] and approval in ("never", "on-request", "on-failure")
    return Freedom.SANDBOXED if may_write else Freedom.ASKS


def _last_context(path: str) -> object:
    contexts = (row for row in rollout.records(path, MAX_SCAN) if row.get("type") == "turn_context")
    return at(next(contexts, None), "payload")


def last_arguments(arguments: Sequence[str], path: str) -> tuple[str, ...]:
    """Updates only the kinds of flag that the launch had: without one, nothing overrides Codex."""
    last, given = _last_context(path), dict(COMMAND_LINE.split(arguments))
    changed: dict[str, str | None] = {}
    if (model := text(at(last, "model"))) and given.keys() & {*_MODEL}:
        changed |= dict.fromkeys(_MODEL) | {"--model": model}
    sandbox, approval = text(at(last, "sandbox_policy", "type")), text(at(last, "approval_policy"))
    if sandbox in _SANDBOXES and given.keys() & {*_PERMISSIONS}:
        changed |= dict.fromkeys(_PERMISSIONS) | {"--sandbox": sandbox}
        # The flag has no value for Codex's other policies, which ask at least as often as the
        # default.
        changed["--ask-for-approval"] = "never" if approval == "never" else "on-request"
    return COMMAND_LINE.changing(arguments, changed)
