"""codex-zcode-bridge's thirteen tools, which `petbridge mcp --zcode` serves."""

import time
from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, UnsetType

from ding.errors import UserError
from petbridge.client import HubDown
from petbridge.core.times import iso
from petbridge.mcp import zcode_shapes as shapes
from petbridge.mcp.identity import task_caller
from petbridge.mcp.server import Meta
from petbridge.mcp.tasks_tool import hub_tool
from petbridge.tasks import client
from petbridge.tasks.client import Json
from petbridge.tasks.inputs import Decision, Reason, Seq, Strict, TaskId, WaitMs

Filled = Annotated[str, msgspec.Meta(min_length=1)]
# The bytes that a page takes in addition to its events.
_ENVELOPE_BYTES = 400


class Nothing(Strict):
    pass


class Which(Strict, kw_only=True):
    task_id: Filled


class Model(Strict, kw_only=True):
    provider_id: Filled | UnsetType = UNSET
    model_id: Filled
    reasoning_level: Filled | UnsetType = UNSET


class DefaultModel(Model, kw_only=True):
    provider_id: Filled


class Package(Strict, kw_only=True):
    task_id: TaskId
    workspace: Annotated[Filled, msgspec.Meta(description="The project's absolute path")]
    worktree_path: Filled | UnsetType = UNSET
    model: Model | UnsetType = UNSET
    timeout_ms: Annotated[int, msgspec.Meta(ge=60_000, le=14_400_000)] | UnsetType = UNSET
    objective: Filled
    requirements: list[str]
    allowed_paths: list[str]
    forbidden_paths: list[str]
    acceptance_criteria: list[str]
    test_commands: list[str]
    context: str | UnsetType = UNSET


class Continue(Which, kw_only=True):
    feedback: Filled
    additional_requirements: list[str] | UnsetType = UNSET
    operation_id: Annotated[Filled, msgspec.Meta(max_length=128)] | UnsetType = UNSET


class Result(Which, kw_only=True):
    view: Literal["full", "summary"] = "full"
    expected_attempt: Annotated[int, msgspec.Meta(ge=1)] | UnsetType = UNSET
    offset_bytes: Seq | UnsetType = UNSET
    max_bytes: Annotated[int, msgspec.Meta(ge=1024, le=2**22)] | UnsetType = UNSET


class Events(Strict, kw_only=True):
    task_id: TaskId
    after_seq: Seq = 0
    limit: Annotated[int, msgspec.Meta(ge=1, le=200)] = 100
    wait_ms: WaitMs = 0
    view: Literal["raw", "summary"] = "raw"
    include_attempt: bool = False
    scan_cursor: Annotated[str, msgspec.Meta(max_length=2048)] = ""
    max_bytes: Annotated[int, msgspec.Meta(ge=1024, le=2**25)] | UnsetType = UNSET
    wait_for: Literal["attention"] | UnsetType = UNSET


class Reply(Strict, kw_only=True):
    task_id: TaskId
    request_id: Annotated[Filled, msgspec.Meta(max_length=512)]
    decision: Decision
    answers: dict[str, str] | UnsetType = UNSET
    reason: Reason | UnsetType = UNSET


class Workspace(Strict, kw_only=True):
    workspace: Filled


def _worker() -> Json:
    """Returns the first zcode worker, else the first worker.

    With no workers the name is empty, so that the hub's refusal explains what is missing.
    """
    workers = client.workers()
    return next(
        (w for w in workers if w["kind"] == "zcode"), workers[0] if workers else {"name": ""}
    )


def _choice(model: Model) -> Json:
    return {
        "model": shapes.join_model(model.provider_id or "", model.model_id),
        "reasoning_level": (model.reasoning_level or "").strip(),
    }


@hub_tool()
def zcode_task(arguments: Package, meta: Meta) -> Json:
    """Queue one bounded coding task, and get a receipt at once. The same task_id with the same
    content gives the same receipt. It runs in workspace, or in worktree_path, which must exist."""
    brief = msgspec.to_builtins(arguments) | (_choice(arguments.model) if arguments.model else {})
    brief |= {"worker": _worker()["name"], "require_report": True}
    return shapes.receipt(client.submit(brief, task_caller(meta)))


@hub_tool(read_only=True)
def zcode_status(arguments: Which, meta: Meta) -> Json:
    """Where a task stands. Completed says that it ran, not that its work is right."""
    return shapes.status(client.status(arguments.task_id))


@hub_tool(read_only=True)
def zcode_feedback(arguments: Which, meta: Meta) -> Json:
    """A short view of the current attempt: its model, last tool, request and report."""
    task = client.status(arguments.task_id)
    return shapes.feedback(client.result(arguments.task_id) if task["finished_at"] else task)


@hub_tool(read_only=True)
def zcode_result(arguments: Result, meta: Meta) -> Json:
    """How a task ended. The report is the worker's claim: check the diff and the tests yourself.
    offset_bytes with max_bytes reads the full result's JSON in pieces."""
    offset, size = arguments.offset_bytes, arguments.max_bytes
    paged = offset is not UNSET or size is not UNSET
    if paged and (offset is UNSET or size is UNSET or arguments.view == "summary"):
        raise UserError("Give offset_bytes and max_bytes together, and only with the full view.")
    result = shapes.result(client.result(arguments.task_id))
    if arguments.expected_attempt not in (UNSET, result["attempt"]):
        raise UserError(f"TASK_STATE: The latest result is of attempt {result['attempt']}.")
    if paged:
        return shapes.piece(result, offset or 0, size or 0)
    return shapes.summary(result) if arguments.view == "summary" else result


@hub_tool()
def zcode_continue(arguments: Continue, meta: Meta) -> Json:
    """Give a completed, failed or waiting_for_master task another attempt, with your feedback.
    With an operation_id, a retry is harmless."""
    sequel = msgspec.to_builtins(arguments)
    return shapes.receipt(client.continue_task(sequel.pop("task_id"), sequel, task_caller(meta)))


@hub_tool()
def zcode_cancel(arguments: Which, meta: Meta) -> Json:
    """Stop a queued or running task, with all of its processes."""
    task = client.cancel(arguments.task_id)
    if task["held"] or not task["finished_at"]:
        raise UserError(f"CANCEL_FAILED: {task['held'] or 'The task has not ended yet.'}")
    return shapes.status(task)


@hub_tool(read_only=True)
def zcode_events(arguments: Events, meta: Meta) -> Json:
    """A task's events after after_seq. Read on from next_seq while has_more. wait_ms waits for a
    new event, or with wait_for "attention" for a request or the ending."""
    query = msgspec.to_builtins(arguments)
    del query["task_id"], query["include_attempt"]
    if cursor := query.pop("scan_cursor"):
        query["after_seq"] = cursor
    if arguments.max_bytes:
        query["max_bytes"] -= _ENVELOPE_BYTES
    page = client.events(arguments.task_id, query)
    return shapes.page(page, query, attempts=arguments.include_attempt)


@hub_tool()
def zcode_interaction_reply(arguments: Reply, meta: Meta) -> Json:
    """Answer a request from zcode_events: accept or decline a question, allow or deny a
    permission. Allow only what the user has authorised; most workers take that only from them."""
    reply = msgspec.to_builtins(arguments)
    return client.reply(reply.pop("task_id"), reply, task_caller(meta))


@hub_tool(read_only=True)
def zcode_doctor(arguments: Nothing, meta: Meta) -> Json:
    """Check the hub, the worker's program and its provider files, without starting it."""
    try:
        report = shapes.doctor(_worker(), client.newest(200))
    except HubDown as down:
        report = {"execution_mode": "unknown", "checks": [shapes.check("hub", "error", str(down))]}
    return {"checked_at": iso(time.time())} | report


@hub_tool(read_only=True)
def zcode_model_catalog(arguments: Workspace, meta: Meta) -> Json:
    """The models that the worker offers in a workspace, for zcode_task's model."""
    worker, workspace = _worker()["name"], arguments.workspace.strip()
    return shapes.catalogue(client.models(worker, workspace, task_caller(meta)))


@hub_tool(read_only=True)
def zcode_default_model(arguments: Nothing, meta: Meta) -> Json:
    """The stored model of tasks that name none."""
    return shapes.default(client.default_model(_worker()["name"]))


@hub_tool()
def zcode_set_default_model(arguments: DefaultModel, meta: Meta) -> Json:
    """Store the model of tasks that name none. It is checked when a task starts."""
    return shapes.default(client.set_default_model(_worker()["name"], **_choice(arguments)))


@hub_tool()
def zcode_clear_default_model(arguments: Nothing, meta: Meta) -> Json:
    """Leave the choice of model to the worker again."""
    return shapes.default(client.set_default_model(_worker()["name"], "", ""))


TOOLS = [
    *(zcode_task, zcode_status, zcode_feedback, zcode_result, zcode_continue, zcode_cancel),
    *(zcode_events, zcode_interaction_reply, zcode_doctor, zcode_model_catalog),
    *(zcode_default_model, zcode_set_default_model, zcode_clear_default_model),
]
