"""Routes for listing and answering approvals."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from ding.text import visible
from petbridge.core.access import Caller, Refusal, Scope
from petbridge.core.requests import Answer, Decided, Request, Verdict
from petbridge.flow.context import Context
from petbridge.web.routes import Call, Ok, Routes

Surface = Literal["shell", "top", "dashboard", "api"]
MAX_REASON = 2000
# The limit is only described here, since msgspec's own refusal is not in plain words.
Reason = Annotated[str, Meta(extra_json_schema={"maxLength": MAX_REASON})]


def check_length(what: str, text: str, limit: int) -> None:
    if len(text) > limit:
        raise ValueError(f"The {what} has {len(text):,} characters, and the limit is {limit:,}")


class Shown(Struct, kw_only=True):
    """An approval as a caller sees it: its id and tool, and the rest only for the operator."""

    id: str
    tool: str
    time: str | UnsetType = UNSET
    agent: str | UnsetType = UNSET
    name: str | UnsetType = UNSET
    source: str | UnsetType = UNSET
    detail: str | UnsetType = UNSET


class Open(Ok):
    approvals: list[Shown]


class Decision(Struct):
    decision: Verdict
    reason: Reason = ""
    surface: Surface = "api"

    def __post_init__(self) -> None:
        check_length("reason", self.reason, MAX_REASON)


class Decisions(Ok):
    decisions: list[Decided]


def shown(context: Context, approval: Request, caller: Caller) -> Shown:
    if Scope.OPERATOR not in caller.scopes:
        return Shown(id=approval.id, tool=approval.tool)
    detail = visible(context.requests.content(approval.id).detail, keep="\n")
    return Shown(
        id=approval.id,
        tool=approval.tool,
        time=approval.time,
        agent=approval.agent,
        name=approval.name,
        source=approval.source,
        detail=detail,
    )


def all_shown(context: Context, caller: Caller) -> list[Shown]:
    return [shown(context, approval, caller) for approval in context.board.approvals.values()]


async def approve(context: Context, id: str, answer: Answer) -> bool:
    """Answer an approval, and wait for the agent. False if it is not open. Raises Refusal."""
    if way := context.requests.approve(id, answer):
        await way.confirmed()
    return way is not None


def routes(context: Context) -> Routes:
    routes = Routes()

    @routes.get("/approvals", Scope.READ)
    async def list_approvals(call: Call) -> Open:
        """Open approvals, oldest first."""
        return Open(all_shown(context, call.caller))

    @routes.post("/approvals/<id>", Scope.OPERATOR)
    async def answer(id: str, body: Decision) -> Ok:
        """Allow or deny one request. The first answer wins."""
        if await approve(context, id, Answer(body.decision, body.surface, body.reason)):
            return Ok()
        message = "No open approval has that id: it was answered or withdrawn. Nothing was decided."
        raise Refusal(404, "not_found", message)

    @routes.get("/decisions", Scope.OPERATOR)
    async def decisions() -> Decisions:
        """The last 200 decisions, newest first."""
        return Decisions(context.requests.decided(200))

    return routes
