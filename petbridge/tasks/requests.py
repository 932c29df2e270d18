"""Converting a worker's requests and their answers to and from the hub's types. No I/O."""

from petbridge.connectors.workers.types import Reply
from petbridge.core.requests import Answer, Content, Kind, Question
from petbridge.tasks.errors import invalid
from petbridge.tasks.inputs import TaskReply
from petbridge.tasks.views import OpenRequest
from petbridge.tasks.wording import request_detail


def kind_of(request: OpenRequest) -> Kind:
    if request.kind == "permission":
        return Kind.PERMISSION
    return Kind.PLAN if all(one.is_plan for one in request.questions) else Kind.QUESTION


def content_of(request: OpenRequest) -> Content:
    kind = kind_of(request)
    if kind is Kind.PERMISSION:
        return Content(request_detail(request), cwd=request.cwd)
    if kind is Kind.PLAN:
        return Content("\n\n".join(one.question for one in request.questions), cwd=request.cwd)
    questions = tuple(
        Question(one.question, tuple(option.value for option in one.options), one.multiple)
        for one in request.questions
    )
    return Content(questions=questions, cwd=request.cwd)


def answer_from(reply: TaskReply, request: OpenRequest, surface: str) -> Answer:
    """Convert a `task reply` to an Answer. Raises Refused if it does not fit the request."""
    if request.kind == "permission":
        if reply.decision not in ("allow", "deny"):
            raise invalid("This is a permission request: allow or deny it.")
        return Answer("allow" if reply.decision == "allow" else "deny", surface, reply.reason)
    if reply.decision not in ("accept", "decline"):
        raise invalid("This is a question: accept it, with answers, or decline it.")
    asked = [one.question for one in request.questions]
    if unknown := reply.answers.keys() - asked:
        raise invalid(f"{min(unknown)[:100]!r} is not among its questions, which are {asked}.")
    if reply.decision == "decline":
        return Answer("deny", surface, reply.reason)
    if not reply.answers and kind_of(request) is Kind.QUESTION:
        raise invalid(f"Give answers, by each question's full text: {asked}.")
    choices = tuple((reply.answers[text],) if text in reply.answers else () for text in asked)
    return Answer("allow", surface, reply.reason, choices)


def reply_for_worker(answer: Answer, request: OpenRequest) -> Reply:
    pairs = zip(request.questions, answer.choices, strict=False)
    answers = {one.question: ", ".join(chosen) for one, chosen in pairs if chosen}
    return Reply(answer.verdict == "allow", answers, answer.reason)
