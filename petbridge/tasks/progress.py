"""A running attempt's side of its driver: it records what is told, and puts what is asked."""

import secrets
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import trio
from msgspec import to_builtins
from msgspec.json import encode
from msgspec.structs import replace

from petbridge.core import requests
from petbridge.flow.requests import Way
from petbridge.settings.workers import Worker
from petbridge.tasks import wording
from petbridge.tasks.asks import Caller, TaskReply
from petbridge.tasks.errors import flood, invalid, wrong_state
from petbridge.tasks.journal import Entry, Journal
from petbridge.tasks.records import Attempt, Task, Tokens
from petbridge.tasks.rules import why_not_allow
from petbridge.tasks.views import OpenRequest
from petbridge.tasks.workers.driver import Answer, Listener, Question, given

MAX_OUTPUT_CHARS = 2_000_000
MAX_EVENTS = 10_000
MAX_MESSAGES = 100
MAX_QUESTION_BYTES = 64 * 1024
_EVENT_CHARS = 4000
_SHOWN_INPUT_BYTES = 16 * 1024
# Text comes a word at a time. It is stored this often, and before any other event.
_GATHER_SECONDS = 0.5
# What events call a request, and its two answers.
_WORDS = {
    "permission": ("interaction/requestPermission", "deny", "allow"),
    "question": ("interaction/requestUserInput", "decline", "accept"),
}


class Progress(Listener):
    def __init__(self, journal: Journal, task: Task, attempt: Attempt, worker: Worker) -> None:
        # Oldest first.
        self.requests: dict[str, OpenRequest] = {}
        self._journal = journal
        self._approvals = journal.context.requests
        self._task = task
        self._attempt = attempt
        self._worker = worker
        self._answers: dict[str, trio.MemorySendChannel[Answer]] = {}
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
    def entry(self) -> Iterator[Entry]:
        """The journal's, with the text so far put in first."""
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

    async def permit(self, tool: str, input: Any, reason: str = "") -> Answer | None:
        if self._closed:
            return None
        self._count_event()
        request = OpenRequest("", "permission", "person", tool, input, reason)
        if self._worker.permissions == "allow":
            self.note("permission_granted", f"{tool}: {wording.request_detail(request)[:500]}")
            return Answer(True)
        if self._worker.permissions == "delegator":
            request.answered_by = "delegator"
        agent = self._journal.context.board.agents[wording.agent_key(self._task.id)]
        content = requests.Content(wording.request_detail(request))
        with self._approvals.ask(agent, tool, content) as approval:
            request.request_id = approval.id
            return await self._put(request, partial(_decided, approval))

    async def ask(self, questions: list[Question]) -> Answer | None:
        if self._closed:
            return None
        if len(encode(questions)) > MAX_QUESTION_BYTES:
            raise flood(f"{MAX_QUESTION_BYTES} bytes of questions at once")
        request = OpenRequest(secrets.token_hex(4), "question", "delegator", questions=questions)
        self._answers[request.request_id], answers = trio.open_memory_channel[Answer](1)
        return await self._put(request, lambda: anext(answers, None))

    def reply(self, reply: TaskReply, caller: Caller) -> bool:
        """False if no such request is open."""
        request = self.requests.get(reply.request_id)
        if request is None:
            return False
        if request.kind == "question":
            return self._answer(request, reply)
        if reply.decision not in ("allow", "deny"):
            raise invalid("This is a permission request: allow or deny it.")
        why_not = why_not_allow(self._worker.permissions, caller, self._attempt.caller)
        if reply.decision == "allow" and why_not:
            raise wrong_state(why_not)
        surface = "delegator" if caller.agent else "shell"
        verdict: requests.Verdict = "allow" if reply.decision == "allow" else "deny"
        return self._approvals.answer(
            reply.request_id, requests.Answer(verdict, surface, reply.reason)
        )

    def withdraw_requests(self) -> None:
        """And refuse any more."""
        self._closed = True
        for id in self.requests:
            self._approvals.withdraw(id)
        while self._answers:
            self._answers.popitem()[1].close()

    def _answer(self, request: OpenRequest, reply: TaskReply) -> bool:
        if reply.decision not in ("accept", "decline"):
            raise invalid("This is a question: accept it, with answers, or decline it.")
        asked = [one.question for one in request.questions]
        if unknown := reply.answers.keys() - asked:
            raise invalid(f"{min(unknown)[:100]!r} is not among its questions, which are {asked}.")
        accepted = reply.decision == "accept"
        if accepted and not reply.answers and not all(one.is_plan for one in request.questions):
            raise invalid(f"Give answers, by each question's full text: {asked}.")
        if waiting := self._answers.pop(request.request_id, None):
            waiting.send_nowait(Answer(accepted, reply.answers if accepted else {}, reply.reason))
        return waiting is not None

    async def _put(
        self, request: OpenRequest, wait: Callable[[], Awaitable[Answer | None]]
    ) -> Answer | None:
        """Show `request` until it is answered, or the worker gives it up."""
        method, no, yes = _WORDS[request.kind]
        self._open(request)
        answer = None
        try:
            answer = await wait()
        finally:
            del self.requests[request.request_id]
            word = "withdrawn" if answer is None else yes if answer.granted else no
            details = {"request_id": request.request_id, "method": method}
            with self.entry() as entry:
                entry.event("interaction_replied", word, details)
                entry.show("TaskReply", next(iter(self.requests.values()), None))
        return answer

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


async def _decided(approval: Way) -> Answer | None:
    decision = await approval.wait()
    return Answer(decision.verdict == "allow", reason=decision.reason) if decision else None
