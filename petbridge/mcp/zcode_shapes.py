"""The hub's replies, in codex-zcode-bridge's shapes. No I/O."""

import hashlib

from msgspec.json import encode

from ding.errors import UserError
from petbridge.core.times import epoch
from petbridge.tasks.client import Json

# The provider_id of a model whose id names no provider.
NO_PROVIDER = "default"
_INLINE_BYTES = 2048
_TIMES = ("started_at", "finished_at")
_KINDS = {
    "interaction/requestPermission": "permission",
    "interaction/requestUserInput": "user_input",
}


def join_model(provider: str, model: str) -> str:
    provider, model = provider.strip(), model.strip()
    return model if provider in ("", NO_PROVIDER) else f"{provider}/{model}"


def split_model(id: str) -> Json:
    provider, slash, model = id.partition("/")
    return {"provider_id": provider if slash else NO_PROVIDER, "model_id": model if slash else id}


def receipt(receipt: Json) -> Json:
    return _only(receipt, "task_id", "status", "created_at")


def status(task: Json) -> Json:
    shown = _only(task, "task_id", "status", "attempt", "created_at", "updated_at", *_TIMES)
    shown |= _only(task, "worker_pid", "exit_code") | {"zcode_session_id": task["session_id"]}
    return shown | ({"error_code": _code(task), "error": task["error"]} if task["error"] else {})


def result(task: Json) -> Json:
    failed = task["status"] == "failed"
    report = task["report"] or {
        "summary": f"{_code(task)}: {task['error']}" if failed else task["status"],
        "files_changed": [],
        "tests": [],
        "issues": [task["error"]] if failed else [],
        "needs_master_decision": failed,
    }
    # The zcode result has no field for git's findings, so disallowed changes go in `issues`.
    outside = task["git"]["outside_allowed_paths"] if task["git"] else []
    findings = [f"git: {path} was changed, outside the allowed paths" for path in outside[:50]]
    shown = _only(task, "task_id", "status", "attempt", "exit_code", "session_id", *_TIMES)
    shown |= report | {"issues": report["issues"] + findings, "zcode_output": task["output"]}
    shown |= {"usage": _usage(task), "model": _profile(task), "timing": _timing(task)}
    return shown | _given({"error_code": _code(task), "report_candidate": task["report_candidate"]})


def summary(result: Json) -> Json:
    if len(encode(result)) <= _INLINE_BYTES:
        return result
    tests = result["tests"]
    previews = {
        "summary": result["summary"][:768],
        "files_changed": [path for path in result["files_changed"][:12] if len(path) <= 256],
        "issues": [issue for issue in result["issues"][:8] if len(issue) <= 256],
        "tests": [_only(t, "command", "status") for t in tests[:12] if len(t["command"]) <= 256],
    }
    bulky = ("zcode_output", "report_candidate", "model", "usage", "timing")
    shown = {key: value for key, value in result.items() if key not in bulky} | previews
    projection = {
        "omitted_fields": [key for key in result if key not in shown or shown[key] != result[key]],
        "test_counts": {
            outcome: sum(test["status"] == outcome for test in tests)
            for outcome in ("passed", "failed", "not_run")
        },
    }
    return shown | {"projection": projection}


def piece(result: Json, offset: int, size: int) -> Json:
    """Returns one page of the result's JSON, cut at a UTF-8 character boundary."""
    whole = encode(result, order="sorted")
    if offset > len(whole) or b"\x80" <= whole[offset : offset + 1] < b"\xc0":
        raise UserError("offset_bytes must be 0, or an earlier piece's next_offset.")
    data = whole[offset : offset + size].decode(errors="ignore")
    end, digest = offset + len(data.encode()), hashlib.sha256(whole).hexdigest()
    return _only(result, "task_id", "attempt", "status") | {
        "result_digest": digest,
        "result_content_digest": digest,
        "total_bytes": len(whole),
        "offset_bytes": offset,
        "next_offset": end,
        "has_more": end < len(whole),
        "data": data,
    }


def page(page: Json, query: Json, *, attempts: bool) -> Json:
    events = [{k: v for k, v in e.items() if attempts or k != "attempt"} for e in page["events"]]
    shown = _only(page, "task_id", "status", "next_seq", "has_more") | {"events": events}
    if query["view"] == "summary":
        shown["omitted_events"] = page["omitted_events"]
    if page["has_more"] and len(events) + page["omitted_events"] < query["limit"]:
        shown |= {"scan_incomplete": True, "scan_cursor": str(page["next_seq"])}
    if query.get("wait_for"):
        shown["attention"] = _only(page, "task_id", "attempt", "status", "pending_requests")
    return shown


def feedback(task: Json) -> Json:
    """Build the reply of `zcode_feedback` from a task's status or its result."""
    model, tool, asked, report = (
        task.get(key) for key in ("model", "last_tool", "last_interaction", "report")
    )
    state = "pending" if task["requests"] else "answered" if asked else "not_observed"
    return _only(task, "task_id", "attempt", "status") | {
        "schema_version": "0.1",
        "phase": None,
        "progress": None,
        "model": model
        and split_model(model["model"])
        | {"reasoning_level": model["reasoning_level"] or None, "source": "runtime"},
        "activity": tool
        and {
            "kind": "tool_call" if tool["type"] == "model_tool_call" else "tool_update",
            "summary": tool["summary"],
            "observed_at": tool["at"],
            "currentness": "last_observed",
        },
        "interaction": {"state": state, "kind": asked and _KINDS[asked["details"]["method"]]},
        "result": report
        and _only(report, "summary", "issues", "files_changed", "tests")
        | _only(task, *_TIMES)
        | {"source": "agent_report", "duration_ms": _between(task, *_TIMES)},
    }


def doctor(worker: Json, tasks: list[Json]) -> Json:
    checks = [check("hub", "ok", "The hub answers.")]
    if not worker["name"]:
        checks.append(check("runtime", "error", "No worker is installed or configured."))
    elif worker["error"]:
        name = "provider_config" if worker["error_code"].startswith("provider") else "runtime"
        checks.append(check(name, "error", worker["error"]))
    else:
        checks.append(check("runtime", "ok", f"The program of worker {worker['name']} is found."))
    held = [task["task_id"] for task in tasks if task["held"]]
    active = f"{sum(not task['finished_at'] for task in tasks)} queued or running."
    holds = f" These hold their folders: {', '.join(held)}." if held else ""
    checks.append(check("active_tasks", "warning" if held else "ok", active + holds))
    checks.append(check("model_access", "unknown", "Only a task shows whether a model answers."))
    return {"execution_mode": worker.get("permissions", "unknown"), "checks": checks}


def check(name: str, status: str, summary: str) -> Json:
    return {"name": name, "status": status, "summary": summary}


def catalogue(catalogue: Json) -> Json:
    current = catalogue["current"]["model"]
    return {
        "workspace": catalogue["workspace"],
        "current_model": split_model(current) if current else None,
        "account_provider_sync": "not_needed",
        "models": [
            split_model(offer["id"]) | {key: offer[key] for key in offer if key != "id"}
            for offer in catalogue["models"]
        ],
    }


def default(choice: Json) -> Json:
    level = _given(_only(choice, "reasoning_level"))
    model = split_model(choice["model"]) | level if choice["model"] else None
    return {"configured": bool(model), "model": model}


def _code(task: Json) -> str | None:
    crashed = task["error_code"] == "worker_lost" and task["exit_code"]
    return "zcode_nonzero_exit" if crashed else task["error_code"]


def _usage(task: Json) -> Json | None:
    fixed = {"finality": "reported", "conflicts": [], "dropped_unknown_keys": 0}
    origin = {"source": task["worker"], "observed_at": task["finished_at"]}
    return task["usage"] | fixed | origin if task["usage"] else None


def _profile(task: Json) -> Json | None:
    if not task["model"]:
        return None
    level = task["model"]["reasoning_level"] or None
    return split_model(task["model"]["model"]) | {
        "executor": task["worker"],
        "requested_model": task["requested"]["model"] or None,
        "requested_reasoning_level": task["requested"]["reasoning_level"] or None,
        "effective_reasoning_level": level,
        "effective_reasoning_level_source": "runtime" if level else "not_reported",
        "session_id": task["session_id"],
        **dict.fromkeys(("selection_source", "effective_at", "turn_id")),
    }


def _timing(task: Json) -> Json:
    return {
        "queued_ms": _between(task, "queued_at", "started_at"),
        "execution_ms": _between(task, *_TIMES),
        "wall_ms": _between(task, "queued_at", "finished_at"),
        "turn_ms": None,
        "finalize_ms": None,
        "derived": False,
        "notes": [],
    }


def _between(task: Json, start: str, end: str) -> int | None:
    known = task[start] and task[end]
    return round(1000 * (epoch(task[end]) - epoch(task[start]))) if known else None


def _only(fields: Json, *keys: str) -> Json:
    return {key: fields[key] for key in keys}


def _given(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value}
