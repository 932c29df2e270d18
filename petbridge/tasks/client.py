"""Calls to the hub's task routes, for the CLI and MCP tools. Blocking, and quick to import."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from petbridge.client import HubRefused, call
from petbridge.connectors.environment import inside_agent
from petbridge.settings.mail import mail_root, own_name

# Longer than the hub's longest wait for a task.
_TIMEOUT = 40.0
# In effect no timeout: the hub enforces its own on git and on a project's teardown.
_GIT_TIMEOUT = 86400.0

Json = dict[str, Any]


def shell_caller() -> Json:
    return {
        "agent": bool(inside_agent()),
        "inbox": own_name() or "",
        "mail_root": str(mail_root()),
        "thread_id": os.environ.get("CODEX_THREAD_ID", ""),
        "codex_home": os.environ.get("CODEX_HOME") or str(Path.home() / ".codex"),
        "task": os.environ.get("PETBRIDGE_TASK", ""),
        "pid": os.getpid(),
    }


def full_path(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def submit(brief: Json, caller: Json) -> Json:
    return _post("/tasks", "receipt", brief=brief, caller=caller)


def newest(limit: int) -> list[Json]:
    return list(call("GET", f"/tasks?limit={limit}")["tasks"])


def status(id: str, wait_ms: int = 0) -> Json:
    return _get(path_of(id), "task", wait_ms=wait_ms)


def events(id: str, query: Json) -> Json:
    return _get(path_of(id, "/events"), "page", **query)


def result(id: str) -> Json:
    return _get(path_of(id, "/result"), "result")


def continue_task(id: str, feedback: Json, caller: Json) -> Json:
    return _post(path_of(id, "/continue"), "receipt", sequel=feedback, caller=caller)


def cancel(id: str) -> Json:
    return _post(path_of(id, "/cancel"), "task")


def reply(id: str, reply: Json, caller: Json) -> Json:
    call("POST", path_of(id, "/reply"), {"reply": reply, "caller": caller})
    return {"task_id": id, "request_id": reply["request_id"], "state": "answered"}


def abandon(id: str, reason: str, force: bool, caller: Json) -> Json:
    return _post(path_of(id, "/abandon"), "task", reason=reason, force=force, caller=caller)


def diff(id: str) -> Json:
    return dict(call("GET", path_of(id, "/diff"), timeout=_GIT_TIMEOUT)["diff"])


def merge(id: str, force: bool, shown: str | None, caller: Json) -> Json:
    body = {"force": force, "shown": shown, "caller": caller}
    return dict(call("POST", path_of(id, "/merge"), body, timeout=_GIT_TIMEOUT)["merged"])


def dismiss(id: str, force: bool, caller: Json) -> Json:
    call("POST", path_of(id, "/dismiss"), {"force": force, "caller": caller}, timeout=_GIT_TIMEOUT)
    return {"task_id": id, "state": "dismissed"}


def workers() -> list[Json]:
    return list(call("GET", "/workers")["workers"])


def models(worker: str, workspace: str, caller: Json) -> Json:
    return _post("/workers/models", "catalogue", worker=worker, workspace=workspace, caller=caller)


def default_model(worker: str) -> Json:
    return _get("/workers/default-model", "default", worker=worker)


def set_default_model(worker: str, model: str, reasoning_level: str) -> Json:
    default = {"model": model, "reasoning_level": reasoning_level}
    return _post("/workers/default-model", "default", worker=worker, default=default)


def path_of(id: str, rest: str = "") -> str:
    if not id or "/" in id or len(id) > 200:
        # Such an id cannot go in a route's path, so answer as the hub would.
        missing = {"error": "task_not_found", "message": f"There is no task {id[:70]!r}."}
        raise HubRefused(404, missing)
    return f"/tasks/{quote(id, errors='replace')}{rest}"


def _get(path: str, key: str, /, **query: Any) -> Json:
    return dict(call("GET", f"{path}?{urlencode(query)}", timeout=_TIMEOUT)[key])


def _post(path: str, key: str, /, **body: Any) -> Json:
    return dict(call("POST", path, body, timeout=_TIMEOUT)[key])
