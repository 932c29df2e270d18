"""Recording what a running worker says and does, and passing on its requests."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import trio
from msgspec import to_builtins
from msgspec.json import encode
from msgspec.structs import replace

from petbridge.connectors.workers.driver import Listener, given
from petbridge.connectors.workers.types import Reply, Tokens, WorkerQuestion
from petbridge.settings.workers import Worker
from petbridge.tasks import wording
from petbridge.tasks.errors import flood, wrong_state
from petbridge.tasks.inputs import Caller, TaskReply
from petbridge.tasks.journal import AttemptTransaction, Journal
from petbridge.tasks.records import Attempt, Task
from petbridge.tasks.requests import answer_from, content_of, kind_of, reply_for_worker
from petbridge.tasks.rules import why_not_allow
from petbridge.tasks.views import OpenRequest

MAX_OUTPUT_CHARS = 2_000_000
MAX_EVENTS = 10_000
MAX_MESSAGES = 100
MAX_QUESTION_BYTES = 64 * 1024
_EVENT_CHARS = 4000
_SHOWN_INPUT_BYTES = 16 * 1024
# Text streams in word by word, so it is stored at this interval, and before any other event.
_GATHER_SECONDS = 0.5
# For each kind of request: the method name in its events, and its words for no and yes.
_WORDS = {
    "permission": ("interaction/requestPermission", "deny", "allow"),
    "question": ("interaction/requestUserInput", "decline", "accept"),
}


class Progress(Listener):
    def __init__(self, journal: Journal, task: Task, attempt: Attempt, worker: Worker) -> None:
        # Oldest first.
        self.requests: dict[str, OpenRequest] = {}
        self._journal = journal
        self._listed = journal.context.requests
        self._task = task
        self._attempt = attempt
        self._worker = worker
        self._closed = False
        self._unsaved: list[str] = []
        self._spoke = trio.Event()
        self._chars = self._events = self._messages = 0

    async def keep_text(self) -> None:
        while True:
            await self._spoke.wait()
            await trio.sleep(_GATHER_SECONDS)
            self._spoke = trio.Event()
            with self.entry():
                pass

    @contextmanager
    def entry(self) -> Iterator[AttemptTransaction]:
        """Open a journal entry, and first record any buffered text in it."""
        text = "".join(self._unsaved)
        with self._journal.entry(self._task, self._attempt) as entry:
            for start in range(0, len(text), _EVENT_CHARS):
                entry.event("model_output", text[start : start + _EVENT_CHARS])
            yield entry
        self._unsaved.clear()

    def note(self, type: str, summary: str, details: dict[str, Any] | None = None) -> None:
        with self.entry() as entry:
            entry.event(type, summary, details)

    def say(self, text: str) -> None:
        self._chars += len(text)
        if self._chars > MAX_OUTPUT_CHARS:
            raise flood(f"{MAX_OUTPUT_CHARS} characters of text")
        self._unsaved.append(text)
        self._spoke.set()

    def tool(self, name: str, title: str, status: str = "") -> None:
        self._count_event()
        summary = f"{name} {status}".strip() + (f": {title[:500]}" if title else "")
        type = "tool_status" if status else "model_tool_call"
        self.note(type, summary, given({"toolName": name, "status": status}))

    def count(self, tokens: Tokens) -> None:
        self._attempt.usage = tokens

    async def permit(self, tool: str, input: Any, reason: str = "", cwd: str = "") -> Reply | None:
        if self._closed:
            return None
        self._count_event()
        request = OpenRequest("", "permission", "person", tool, input, reason)
        request.cwd = posixpath.normpath(posixpath.join(self._task.folder, cwd))
        if self._worker.permissions == "allow":
            self.note("permission_granted", f"{tool}: {wording.request_detail(request)[:500]}")
            return Reply(True)
        if self._worker.permissions == "delegator":
            request.answered_by = "delegator"
        return await self._put(request)

    async def ask(self, questions: list[WorkerQuestion]) -> Reply | None:
        if self._closed:
            return None
        if len(encode(questions)) > MAX_QUESTION_BYTES:
            raise flood(f"{MAX_QUESTION_BYTES} bytes of questions at once")
        folder = self._task.folder
        return await self._put(
            OpenRequest("", "question", "delegator", questions=questions, cwd=folder)
        )

    def reply(self, reply: TaskReply, caller: Caller) -> bool:
        """Answer an open request. Returns False if no such request is open."""
        request = self.requests.get(reply.request_id)
        if request is None:
            return False
        answer = answer_from(reply, request, "delegator" if caller.agent else "shell")
        why_not = why_not_allow(self._worker.permissions, caller, self._attempt.caller)
        if reply.decision == "allow" and why_not:
            raise wrong_state(why_not)
        return bool(self._listed.answer(reply.request_id, answer))

    def withdraw_requests(self) -> None:
        """Withdraw the open requests, and refuse any new ones."""
        self._closed = True
        for id in self.requests:
            self._listed.withdraw(id)

    async def _put(self, request: OpenRequest) -> Reply | None:
        """Publish `request`, and wait until it is answered or withdrawn."""
        method, no, yes = _WORDS[request.kind]
        agent = self._journal.context.board.agents[wording.agent_key(self._task.id)]
        with self._listed.ask(agent, request.tool, content_of(request), kind_of(request)) as way:
            request.request_id, answer = way.id, None
            self._open(request)
            try:
                answer = await way.wait()
            finally:
                del self.requests[way.id]
                word = "withdrawn" if answer is None else yes if answer.verdict == "allow" else no
                with self.entry() as entry:
                    entry.event(
                        "interaction_replied", word, {"request_id": way.id, "method": method}
                    )
                    entry.show("TaskReply", next(iter(self.requests.values()), None))
        return reply_for_worker(answer, request) if answer else None

    def _open(self, request: OpenRequest) -> None:
        if request.answered_by == "delegator":
            self._messages += 1
            if self._messages > MAX_MESSAGES:
                raise flood(f"{MAX_MESSAGES} requests to its delegator")
        if len(encode(request.input)) > _SHOWN_INPUT_BYTES:
            start = wording.request_detail(request)[:_EVENT_CHARS]
            request = replace(request, input={"truncated": True, "start": start})
        self.requests[request.request_id] = request
        details = {
            "request_id": request.request_id,
            "method": _WORDS[request.kind][0],
            "answered_by": request.answered_by,
            "session_id": self._attempt.session_id,
            "toolName": request.tool,
            "reason": request.reason,
            "input": request.input,
            "questions": to_builtins(request.questions),
        }
        about = request.tool or "; ".join(one.question for one in request.questions)
        with self.entry() as entry:
            entry.event("interaction_requested", f"{request.kind}: {about[:500]}", given(details))
            entry.show("TaskRequest", next(iter(self.requests.values())))
            if request.answered_by == "delegator":
                entry.mail(*wording.request_mail(self._task, request))

    def _count_event(self) -> None:
        self._events += 1
        if self._events > MAX_EVENTS:
            raise flood(f"{MAX_EVENTS} tool events")
