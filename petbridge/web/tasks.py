"""Routes for delegated tasks. All are the operator's, and use the MCP tools' field names."""

from typing import Annotated

import trio
from msgspec import Meta, Struct, field

from petbridge.connectors.workers.types import ModelChoice
from petbridge.core.access import Scope
from petbridge.store.database import transaction
from petbridge.tasks.errors import Refused
from petbridge.tasks.inputs import (
    Brief,
    Caller,
    Feedback,
    Name,
    PageQuery,
    PathText,
    Reason,
    Strict,
    TaskReply,
    WaitMs,
)
from petbridge.tasks.service import Tasks
from petbridge.tasks.store import KEPT_TASKS
from petbridge.tasks.views import (
    AcceptedAttempt,
    Catalogue,
    EventPage,
    Merged,
    TaskResult,
    TaskView,
    WorkerHealth,
)
from petbridge.web.routes import Ok, Routes
from petbridge.web.work import Patch
from petbridge.work import patches
from petbridge.work.patches import Diff, Showing, Shown
from petbridge.work.service import refusing

MAX_BODY_BYTES = 1 << 20
MAX_MODEL_QUERIES = 4
_CANCEL_WAIT_MS = 20_000


class FromCaller(Strict, kw_only=True):
    caller: Caller = field(default_factory=Caller)


class Submitting(FromCaller, kw_only=True):
    brief: Brief


class Continuing(FromCaller, kw_only=True):
    feedback: Feedback = field(name="sequel")


class Replying(FromCaller, kw_only=True):
    reply: TaskReply


class Abandoning(FromCaller, kw_only=True):
    reason: Reason
    force: bool = False


class Forcing(FromCaller, kw_only=True):
    force: bool = False


class AskingForModels(FromCaller, kw_only=True):
    worker: Name = ""
    workspace: PathText


class WhichWorker(Struct):
    worker: Name = ""


class SettingDefault(Strict, kw_only=True):
    worker: Name = ""
    default: ModelChoice


class HowMany(Struct):
    limit: Annotated[int, Meta(ge=1, le=KEPT_TASKS)] = 50


class HowLong(Struct):
    wait_ms: WaitMs = 0


class TaskList(Ok):
    tasks: list[TaskView]


class TaskReceipt(Ok):
    receipt: AcceptedAttempt


class OneTask(Ok):
    task: TaskView


class TaskEvents(Ok):
    page: EventPage


class TaskOutcome(Ok):
    result: TaskResult


class Merging(Forcing, kw_only=True):
    # The `after` of the diff that was read. The merge is refused if the work has changed since.
    shown: Shown | None = None


class TaskDiff(Ok):
    diff: Diff


class TaskMerged(Ok):
    merged: Merged


class WorkerList(Ok):
    workers: list[WorkerHealth]


class WorkerModels(Ok):
    catalogue: Catalogue


class WorkerDefault(Ok):
    default: ModelChoice


def routes(tasks: Tasks) -> Routes:
    return Routes([*_task_routes(tasks), *_review_routes(tasks), *_worker_routes(tasks)])


def _task_routes(tasks: Tasks) -> Routes:
    routes, actions, queries = Routes(), tasks.actions, tasks.queries

    @routes.get("/tasks", Scope.OPERATOR)
    async def list_tasks(query: HowMany) -> TaskList:
        """Tasks, newest first."""
        return TaskList(queries.newest(query.limit))

    @routes.post("/tasks", Scope.OPERATOR, max_body=MAX_BODY_BYTES)
    async def submit(body: Submitting) -> TaskReceipt:
        """Queue a task. The same id with the same brief gives the same receipt."""
        return TaskReceipt(await actions.submit(body.brief, body.caller))

    @routes.get("/tasks/<id>", Scope.OPERATOR)
    async def status(id: str, query: HowLong) -> OneTask:
        """One task. With `wait_ms`, once it has ended or asks for something."""
        await queries.wait_for_attention(id, query.wait_ms)
        return OneTask(queries.status(id))

    @routes.get("/tasks/<id>/events", Scope.OPERATOR)
    async def events(id: str, query: PageQuery) -> TaskEvents:
        """A page of a task's events."""
        return TaskEvents(await queries.events(id, query))

    @routes.get("/tasks/<id>/result", Scope.OPERATOR)
    async def result(id: str) -> TaskOutcome:
        """How a task's latest attempt ended."""
        return TaskOutcome(queries.result(id))

    @routes.post("/tasks/<id>/continue", Scope.OPERATOR, max_body=MAX_BODY_BYTES)
    async def go_on(id: str, body: Continuing) -> TaskReceipt:
        """Queue another attempt, in the same conversation."""
        return TaskReceipt(await actions.continue_task(id, body.feedback, body.caller))

    @routes.post("/tasks/<id>/cancel", Scope.OPERATOR)
    async def cancel(id: str) -> OneTask:
        """Stop a task, and wait for it to end."""
        actions.cancel(id)
        await queries.wait(id, _CANCEL_WAIT_MS)
        return OneTask(queries.status(id))

    @routes.post("/tasks/<id>/reply", Scope.OPERATOR, max_body=MAX_BODY_BYTES)
    async def reply(id: str, body: Replying) -> Ok:
        """Answer a worker's question or permission request."""
        actions.reply(id, body.reply, body.caller)
        return Ok()

    @routes.post("/tasks/<id>/abandon", Scope.OPERATOR)
    async def abandon(id: str, body: Abandoning) -> OneTask:
        """Free a folder that is held because its worker's end is uncertain."""
        actions.abandon(id, body.reason, force=body.force, caller=body.caller)
        return OneTask(queries.status(id))

    return routes


def _review_routes(tasks: Tasks) -> Routes:
    routes, review = Routes(), tasks.review

    @routes.get("/tasks/<id>/diff", Scope.OPERATOR)
    async def diff(id: str) -> TaskDiff:
        """All that a task has changed, committed or not."""
        with refusing(f"Cannot show the diff of task {id}"):
            return TaskDiff(await patches.diff(await review.work(id)))

    @routes.post("/tasks/<id>/patch", Scope.OPERATOR, max_body=MAX_BODY_BYTES)
    async def patch(id: str, body: Showing) -> Patch:
        """A task's diff as bytes in base64, a page at a time, for some paths or as a summary."""
        with refusing(f"Cannot show the diff of task {id}"):
            return Patch(await patches.page(await review.work(id), body))

    @routes.post("/tasks/<id>/merge", Scope.OPERATOR)
    async def merge(id: str, body: Merging) -> TaskMerged:
        """Bring a task's work into its workspace, and remove its worktree and branch."""
        merged = await review.merge(id, force=body.force, shown=body.shown, caller=body.caller)
        return TaskMerged(merged)

    @routes.post("/tasks/<id>/dismiss", Scope.OPERATOR)
    async def dismiss(id: str, body: Forcing) -> Ok:
        """Forget a task that has ended. Unmerged work is deleted only with `force`."""
        await review.dismiss(id, force=body.force, caller=body.caller)
        return Ok()

    return routes


def _worker_routes(tasks: Tasks) -> Routes:
    routes, admission, store = Routes(), tasks.admission, tasks.journal.store
    asking = trio.CapacityLimiter(MAX_MODEL_QUERIES)

    @routes.get("/workers", Scope.OPERATOR)
    async def workers() -> WorkerList:
        """The workers, the default first, and why any cannot start."""
        return WorkerList(tasks.queries.workers())

    @routes.post("/workers/models", Scope.OPERATOR)
    async def models(body: AskingForModels) -> WorkerModels:
        """Start a worker and ask it for its models."""
        from petbridge.tasks.catalogue import ask_for_models

        worker = tasks.workers.choose(body.worker)
        workspace = admission.workspace(body.workspace, worker, body.caller)
        if not asking.available_tokens:
            raise Refused("bridge_busy", "Other workers are being asked for models. Try again.")
        async with asking:
            default = store.default_choice(worker.name)
            return WorkerModels(await ask_for_models(worker, workspace, default))

    @routes.get("/workers/default-model", Scope.OPERATOR)
    async def default_model(query: WhichWorker) -> WorkerDefault:
        """A worker's default model, for tasks that name none."""
        return WorkerDefault(store.default_choice(tasks.workers.choose(query.worker).name))

    @routes.post("/workers/default-model", Scope.OPERATOR)
    async def set_default_model(body: SettingDefault) -> WorkerDefault:
        """Set a worker's default model. An empty one leaves the choice to the worker."""
        with transaction(tasks.journal.context.db):
            store.set_default_choice(tasks.workers.choose(body.worker).name, body.default)
        return WorkerDefault(body.default)

    return routes
