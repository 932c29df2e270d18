"""The `task_*` tools, which `petbridge mcp --tasks` serves."""

from typing import Annotated, Any

import msgspec

from petbridge.mcp.identity import task_caller
from petbridge.mcp.server import Meta
from petbridge.mcp.tasks_tool import hub_tool
from petbridge.tasks import client
from petbridge.tasks.client import Json
from petbridge.tasks.inputs import (
    Brief,
    Feedback,
    Name,
    Paging,
    PathText,
    Reason,
    Strict,
    TaskReply,
    WaitMs,
)

# Limits that keep a worker's output from filling a model's context.
OUTPUT_CHARS = 8000
PATCH_CHARS = 30_000
LISTED_FILES = 200
_IN_A_LISTING = ("task_id", "status", "worker", "objective", "folder", "waits_for", "error_code")


class Which(Strict, kw_only=True):
    task_id: str


class Listing(Strict, kw_only=True):
    limit: Annotated[int, msgspec.Meta(ge=1, le=200)] = 20


class Waiting(Which, kw_only=True):
    wait_ms: Annotated[WaitMs, msgspec.Meta(description="Wait for its ending or a request")] = 0


class Events(Paging, kw_only=True):
    task_id: str


class Reply(TaskReply, kw_only=True):
    task_id: str


class Continue(Feedback, kw_only=True):
    task_id: str


class DiffPage(Which, kw_only=True):
    offset: Annotated[int, msgspec.Meta(ge=0, description="The last page's next_offset")] = 0


class Abandon(Which, kw_only=True):
    reason: Reason


class Models(Strict, kw_only=True):
    worker: Name = ""
    workspace: PathText = ""
    set_default: Annotated[
        Name | msgspec.UnsetType,
        msgspec.Meta(description="Store this model as the default, and list none. Empty clears it"),
    ] = msgspec.UNSET
    reasoning_level: Annotated[Name, msgspec.Meta(description="With set_default")] = ""


def _besides_id(arguments: msgspec.Struct) -> Json:
    return {k: v for k, v in msgspec.to_builtins(arguments).items() if k != "task_id"}


@hub_tool()
def task_submit(arguments: Brief, meta: Meta) -> Json:
    """Delegate one bounded task to another agent. Returns its id at once. If `inbox` is set, a
    message wakes you when it ends or has a question: end your turn, and do not poll."""
    caller = task_caller(meta)
    brief = msgspec.to_builtins(arguments) | {"workspace": client.full_path(arguments.workspace)}
    return client.submit(brief, caller) | {"inbox": caller["inbox"] or None}


@hub_tool(read_only=True)
def task_ls(arguments: Listing, meta: Meta) -> Json:
    """List the workers that can be given tasks, and the newest tasks."""
    tasks = [{key: task[key] for key in _IN_A_LISTING} for task in client.newest(arguments.limit)]
    return {"workers": client.workers(), "tasks": tasks}


@hub_tool(read_only=True)
def task_status(arguments: Waiting, meta: Meta) -> Json:
    """A task's status and open requests. A wait lasts 25 s at most."""
    return client.status(arguments.task_id, arguments.wait_ms)


@hub_tool(read_only=True)
def task_events(arguments: Events, meta: Meta) -> Json:
    """What a worker has said and done, a page at a time."""
    return client.events(arguments.task_id, _besides_id(arguments) | {"view": "summary"})


@hub_tool(read_only=True)
def task_result(arguments: Which, meta: Meta) -> Json:
    """How a task ended. `report` is the worker's claim and `git` is what changed. Completed is
    not accepted: read task_diff and run the tests yourself."""
    result: dict[str, Any] = client.result(arguments.task_id)
    lists = result["git"] or {}
    too_long = [f"git.{name}" for name, paths in lists.items() if len(paths) > LISTED_FILES]
    return result | {
        "git": {name: paths[:LISTED_FILES] for name, paths in lists.items()} or None,
        "output": result["output"][-OUTPUT_CHARS:],
        "truncated": too_long + ["output"] * (len(result["output"]) > OUTPUT_CHARS),
    }


@hub_tool(read_only=True)
def task_diff(arguments: DiffPage, meta: Meta) -> Json:
    """All that a task has changed, new and uncommitted files included, as a patch in pages."""
    diff, end = client.diff(arguments.task_id), arguments.offset + PATCH_CHARS
    return diff | {
        "files": diff["files"][:LISTED_FILES],
        "ignored": diff["ignored"][:LISTED_FILES],
        "file_count": len(diff["files"]),
        "patch": diff["patch"][arguments.offset : end],
        "next_offset": end if end < len(diff["patch"]) else None,
    }


@hub_tool()
def task_reply(arguments: Reply, meta: Meta) -> Json:
    """Answer a worker's question from what you know, or deny its permission request. You can
    allow one only if its `answered_by` is delegator, and only what the user has authorised."""
    return client.reply(arguments.task_id, _besides_id(arguments), task_caller(meta))


@hub_tool()
def task_continue(arguments: Continue, meta: Meta) -> Json:
    """Give a completed, failed or waiting task another attempt, in the same conversation."""
    return client.continue_task(arguments.task_id, _besides_id(arguments), task_caller(meta))


@hub_tool()
def task_cancel(arguments: Which, meta: Meta) -> Json:
    """Stop a queued or running task for good. What it has changed stays changed."""
    return client.cancel(arguments.task_id)


@hub_tool()
def task_models(arguments: Models, meta: Meta) -> Json:
    """List a worker's models, or store the one that its tasks get by default."""
    worker, model = arguments.worker, arguments.set_default
    if model is not msgspec.UNSET:
        return {"default": client.set_default_model(worker, model, arguments.reasoning_level)}
    return client.models(worker, client.full_path(arguments.workspace), task_caller(meta))


@hub_tool()
def task_abandon(arguments: Abandon, meta: Meta) -> Json:
    """Free the folder that an ended task holds. Refused while its processes may still run."""
    return client.abandon(arguments.task_id, arguments.reason, False, task_caller(meta))


TOOLS = [
    *(task_submit, task_ls, task_status, task_events, task_result, task_diff),
    *(task_reply, task_continue, task_cancel, task_models, task_abandon),
]
