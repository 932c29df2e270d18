"""Routes for listing and answering requests of every kind."""

from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType

from ding.text import visible
from petbridge.core.access import Caller, Refusal, Scope
from petbridge.core.agents import State
from petbridge.core.answers import fit
from petbridge.core.requests import Answer, Kind, Phase, Question, Request
from petbridge.core.untrusted import BadInput
from petbridge.flow.context import Context
from petbridge.web.approvals import MAX_REASON, Reason, Surface, check_length
from petbridge.web.routes import Call, Ok, Routes

MAX_TEXT = 10_000
Text = Annotated[str, Meta(extra_json_schema={"maxLength": MAX_TEXT})]


class Listed(Struct, kw_only=True):
    """A request as a caller sees it. Only the operator gets the fields after `answerable`."""

    id: str
    kind: Kind
    tool: str
    answerable: bool
    time: str | UnsetType = UNSET
    agent: str | UnsetType = UNSET
    name: str | UnsetType = UNSET
    source: str | UnsetType = UNSET
    # Where to answer the request, if petbridge cannot answer it.
    where: str | UnsetType = UNSET
    cwd: str | UnsetType = UNSET
    detail: str | UnsetType = UNSET
    questions: list[Question] | UnsetType = UNSET


class OpenRequests(Ok):
    requests: list[Listed]


class GivenAnswer(Struct):
    # `allow` or `deny`; or one for each question, as `core.answers.Given` describes.
    answers: Annotated[
        list[Annotated[list[Text], Meta(max_length=100)] | int | Text], Meta(max_length=100)
    ] = []
    # Leaves a question unanswered, as Esc does.
    decline: bool = False
    reason: Reason = ""
    surface: Surface = "api"

    def __post_init__(self) -> None:
        check_length("reason", self.reason, MAX_REASON)
        for given in self.answers:
            for text in given if isinstance(given, list) else [str(given)]:
                check_length("answer", text, MAX_TEXT)


def listed(context: Context, id: str, caller: Caller) -> Listed | None:
    """Returns the request as `caller` may see it, or None if it is closed or being answered."""
    request = context.board.requests.get(id)
    if request is None or request.phase is Phase.ANSWERED:
        return None
    kind = request.listed_kind
    seen = Listed(id=id, kind=kind, tool=request.tool, answerable=request.answerable)
    if Scope.OPERATOR in caller.scopes:
        content, agent = context.requests.content(id), context.board.agents.get(request.agent)
        seen.time, seen.agent = request.time, request.agent
        seen.name, seen.source = request.name, request.source
        seen.where = "" if request.answerable else _where(context, request)
        # A command may run outside its agent's folder, so never guess a permission's folder.
        workspace = agent.workspace if agent and kind is not Kind.PERMISSION else ""
        seen.cwd = visible(content.cwd or workspace)
        seen.detail = visible(content.detail, keep="\n")
        seen.questions = [_printable(question) for question in content.questions]
    return seen


def all_listed(context: Context, caller: Caller) -> list[Listed]:
    return [seen for id in context.board.requests if (seen := listed(context, id, caller))]


def routes(context: Context) -> Routes:
    routes = Routes()

    @routes.get("/requests", Scope.READ)
    async def list_requests(call: Call) -> OpenRequests:
        """Every request that waits for a person's answer, oldest first."""
        return OpenRequests(all_listed(context, call.caller))

    @routes.post("/requests/<id>", Scope.OPERATOR)
    async def answer_request(id: str, body: GivenAnswer) -> Ok:
        """Answer one request, and wait until its agent has the answer. The first answer wins."""
        request = context.board.requests.get(id)
        if request is None or request.phase is Phase.ANSWERED:
            message = "No open request has that id: it was answered or withdrawn."
            raise Refusal(404, "not_found", f"{message} Nothing was decided.")
        way = request.answerable and context.requests.answer(id, _answer(context, request, body))
        if not way:
            message = f"petbridge cannot answer that request. {_where(context, request)}"
            raise Refusal(409, "not_answerable", message)
        await way.confirmed()
        return Ok()

    return routes


def _answer(context: Context, request: Request, body: GivenAnswer) -> Answer:
    if not body.decline:
        content = context.requests.content(request.id)
        return fit(request.listed_kind, content, body.answers, body.surface, body.reason)
    if body.answers or request.listed_kind is Kind.MENU:
        raise BadInput("Decline with no answers. A menu cannot be declined: choose an option.")
    return Answer("deny", body.surface, body.reason)


def _where(context: Context, request: Request) -> str:
    agent, name = context.board.agents.get(request.agent), visible(request.name)
    if agent and agent.state is State.UNREACHABLE:
        return f"{agent.host} is unreachable. It can be answered when the link is back."
    if agent and agent.session:
        return f"Answer it on the agent's screen: `petbridge jump {agent.session}`."
    if agent and agent.host != context.settings.bridge.name:
        return f"Answer it in {name}'s own terminal, on {visible(agent.host)}."
    return f"Answer it in {name}'s own terminal."


def _printable(question: Question) -> Question:
    return Question(
        visible(question.text, keep="\n"),
        tuple(map(visible, question.options)),
        question.multiple,
        tuple(visible(text, keep="\n") for text in question.descriptions),
        question.free_text,
    )
