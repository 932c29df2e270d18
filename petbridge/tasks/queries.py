"""What a delegator can read: statuses, events, results, and the workers' health."""

import os
from collections.abc import Callable

import trio
from msgspec.structs import asdict

from ding.text import shorten
from petbridge.connectors.workers.types import Failed
from petbridge.settings.workers import Worker
from petbridge.tasks.errors import Refused
from petbridge.tasks.inputs import PageQuery
from petbridge.tasks.journal import Journal
from petbridge.tasks.records import Task
from petbridge.tasks.rules import compare
from petbridge.tasks.scheduler import Scheduler
from petbridge.tasks.states import TaskStatus
from petbridge.tasks.views import (
    EventPage,
    OpenRequest,
    TaskResult,
    TaskView,
    WorkerHealth,
    cut_page,
    join_text,
)
from petbridge.tasks.workers import launch_of


class Queries:
    def __init__(self, journal: Journal, scheduler: Scheduler) -> None:
        self._journal = journal
        self._store = journal.store
        self._scheduler = scheduler

    def newest(self, count: int) -> list[TaskView]:
        obstacles = self._scheduler.obstacles()
        return [self._status(task, obstacles) for task in self._store.newest(count)]

    def status(self, id: str) -> TaskView:
        return self._status(self._store.task(id), self._scheduler.obstacles())

    def result(self, id: str) -> TaskResult:
        task, attempt = self._store.task(id), self._store.latest(id)
        if not attempt.status.ended:
            raise Refused("task_not_finished", f"Task {id} is still {attempt.status}.")
        return TaskResult(
            **asdict(self._status(task, {})),
            queued_at=attempt.created_at,
            requested=task.choice,
            report=attempt.report,
            report_candidate=attempt.report_candidate,
            tests_not_run_by_petbridge=list(task.brief.test_commands),
            git=compare(task, attempt),
            worktree=task.worktree if task.worktree and os.path.isdir(task.worktree.path) else None,
            usage=attempt.usage,
            delegator_usage=attempt.delegator_usage,
            signal=attempt.exit.signal,
            stderr=attempt.exit.stderr,
            output=self._store.output(attempt),
        )

    async def events(self, id: str, query: PageQuery) -> EventPage:
        if query.wait_for == "attention":
            await self.wait_for_attention(id, query.wait_ms)
        else:
            await self.wait(id, query.wait_ms, lambda: self._store.last_seq(id) > query.after_seq)
        found = self._store.events(id, query.after_seq, query.limit + 1)
        page, attempt = cut_page(found, query), self._store.latest(id)
        shown = join_text(page) if query.view == "summary" else page
        return EventPage(
            task_id=id,
            status=attempt.status,
            attempt=attempt.number,
            events=shown,
            next_seq=page[-1].seq if page else query.after_seq,
            has_more=len(found) > len(page),
            omitted_events=len(page) - len(shown),
            pending_requests=[request.request_id for request in self._requests(id)],
        )

    async def wait_for_attention(self, id: str, milliseconds: int) -> None:
        await self.wait(id, milliseconds, lambda: bool(self._requests(id)))

    async def wait(self, id: str, milliseconds: int, enough: Callable[[], bool] = bool) -> None:
        """Wait until the attempt ends, `enough()` is true, or the time is up."""
        first = self._store.latest(self._store.task(id).id)
        with trio.move_on_after(milliseconds / 1000):
            async for _ in self._journal.changed:
                now = self._store.latest(id)
                if now.status.ended or now.number != first.number or enough():
                    return

    def workers(self) -> list[WorkerHealth]:
        return [self._health(worker) for worker in self._scheduler.workers.available()]

    def report(self) -> dict[str, object]:
        workers = self.workers()
        held = [claim for claim in self._store.claims().values() if claim.held]
        # Report only configured workers: a program that is merely installed may never be set up.
        configured = {worker.name for worker in self._scheduler.workers.configured}
        problems = [w.error for w in workers if w.error and w.name in configured]
        problems += [f"The folder of task {claim.task} is held: {claim.held}" for claim in held]
        return {"workers": workers, "problems": problems}

    def _health(self, worker: Worker) -> WorkerHealth:
        counts = (
            self._store.count(s, worker.name) for s in (TaskStatus.RUNNING, TaskStatus.QUEUED)
        )
        health = WorkerHealth(
            worker.name, worker.kind, worker.permissions, next(counts), next(counts)
        )
        try:
            launch_of(worker)
        except Failed as failure:
            health.error_code, health.error = failure.code, failure.message
        return health

    def _requests(self, id: str) -> list[OpenRequest]:
        run = self._scheduler.runs.get(id)
        return list(run.progress.requests.values()) if run and run.progress else []

    def _status(self, task: Task, obstacles: dict[str, str | None]) -> TaskView:
        store, attempt = self._store, self._store.latest(task.id)
        claim = store.claims().get(task.id)
        return TaskView(
            task_id=task.id,
            status=attempt.status,
            attempt=attempt.number,
            worker=task.worker,
            objective=shorten(task.brief.objective, 200),
            workspace=task.workspace,
            folder=task.folder,
            created_at=task.created_at,
            updated_at=attempt.updated_at,
            started_at=attempt.started_at,
            finished_at=attempt.finished_at,
            merged_at=attempt.merged_at,
            worker_pid=None if attempt.status.ended else attempt.pid,
            session_id=attempt.session_id,
            model=attempt.model,
            exit_code=attempt.exit.code,
            error_code=attempt.error_code,
            error=attempt.error,
            inbox=attempt.caller.inbox or None,
            waits_for=obstacles.get(task.id),
            held=claim.held if claim else None,
            requests=self._requests(task.id),
            last_tool=store.last_event(attempt, "model_tool_call", "tool_status"),
            last_interaction=store.last_event(
                attempt, "interaction_requested", "interaction_replied"
            ),
        )
