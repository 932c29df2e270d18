"""Restoring Codex's last permissions and model, which launch flags would override.

With no flags for them, `codex resume` restores a thread's permissions by itself, and exactly.
`codex fork` uses the permissions in the user's config instead. A resume may do the same when it is
given `--config`, `--profile` or `--add-dir`.
"""

import re
from collections.abc import Iterator, Sequence

from petbridge.connectors.connector import Freedom
from petbridge.connectors.history import MAX_SCAN
from petbridge.connectors.payload import at, items, text
from petbridge.connectors.vendors.codex import rollout
from petbridge.connectors.vendors.codex.arguments import COMMAND_LINE, config_flag

_MODEL = ("--model", "-m")
_PERMISSIONS = (
    *("--sandbox", "-s", "--ask-for-approval", "-a", "--full-auto", "--yolo", "--approve-for-me"),
    "--dangerously-bypass-approvals-and-sandbox",
)
_NETWORK = "sandbox_workspace_write.network_access"
_KEYS = f"sandbox_mode|approval_policy|approvals_reviewer|default_permissions|{_NETWORK}"
_PERMISSION_SETTING = re.compile(rf"(-c|--config)=?\s*({_KEYS})\s*=")
_OTHER_SETTINGS = {"-c", "--config", "-p", "--profile", "--add-dir"}
_SANDBOXES = ("read-only", "workspace-write", "danger-full-access")


def freedom(path: str) -> Freedom:
    last = _last_settings(path)
    sandbox, approval = _sandbox(last), text(at(last, "approval_policy"))
    if at(last, "collaboration_mode", "mode") == "plan":
        return Freedom.PLANS
    if sandbox == "danger-full-access" and approval == "never":
        return Freedom.ALL
    may_write = sandbox in _SANDBOXES[1:] and approval in ("never", "on-request", "on-failure")
    return Freedom.SANDBOXED if may_write else Freedom.ASKS


def last_arguments(
    arguments: Sequence[str], path: str, *, is_copy: bool = False
) -> tuple[str, ...]:
    last, given = _last_settings(path), list(COMMAND_LINE.split(arguments))
    if _sandbox(last):
        given = [
            each
            for each in given
            if not (each.option in _PERMISSIONS or _PERMISSION_SETTING.match(" ".join(each.words)))
        ]
        arguments = [word for each in given for word in each.words]
        if is_copy or dict(given).keys() & _OTHER_SETTINGS:
            arguments += [config_flag(key, value) for key, value in _permissions(last)]
    if (model := text(at(last, "model"))) and dict(given).keys() & {*_MODEL}:
        return COMMAND_LINE.changing(arguments, dict.fromkeys(_MODEL) | {"--model": model})
    return tuple(arguments)


def _last_settings(path: str) -> object:
    """A turn records its settings, and so does a change between turns, as by `/permissions`."""
    for row in rollout.records(path, MAX_SCAN):
        if row.get("type") == "turn_context":
            return row.get("payload")
        if settings := at(row, "payload", "thread_settings"):
            return settings
    return None


def _sandbox(settings: object) -> str:
    """Only a turn's record names the sandbox. Empty if the settings are of no known form."""
    if (named := text(at(settings, "sandbox_policy", "type"))) in _SANDBOXES:
        return named
    profile = at(settings, "permission_profile")
    entries = items(at(profile, "file_system", "entries"))
    writes = any(at(entry, "access") == "write" for entry in entries)
    kinds = {"disabled": _SANDBOXES[2], "managed": _SANDBOXES[writes]}
    return kinds.get(text(at(profile, "type")), "")


def _permissions(last: object) -> Iterator[tuple[str, object]]:
    """Yields the permissions as `--config` pairs, since flags cannot express every policy."""
    profile = text(at(last, "active_permission_profile", "id"))
    if profile and not profile.startswith(":"):  # one that the user has defined
        yield "default_permissions", profile
    else:
        yield "sandbox_mode", _sandbox(last)
        yield _NETWORK, at(last, "permission_profile", "network") == "enabled"
    for key in ("approval_policy", "approvals_reviewer"):
        if value := at(last, key):
            yield key, value
