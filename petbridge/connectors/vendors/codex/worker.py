"""Codex as a worker, through its app-server."""

from typing import Any

import trio

from petbridge import __version__
from petbridge.connectors.payload import MAX_PATH, at, items, text
from petbridge.connectors.vendors.codex.threads import TOOLS
from petbridge.connectors.workers.driver import (
    MAX_TEXT,
    Driver,
    Listener,
    conversation_id,
    given,
    read_options,
    read_tokens,
)
from petbridge.connectors.workers.types import Failed, Model, ModelChoice, WorkerQuestion
from petbridge.settings.workers import Worker

_TOKENS = ("inputTokens", "outputTokens", "totalTokens")
_TOKENS_IN_PART = ("cachedInputTokens", "reasoningOutputTokens")
# These override the user's settings, so that anything which leaves the sandbox asks the hub.
_POLICY = {
    "approvalPolicy": "on-request",
    "approvalsReviewer": "user",
    "sandbox": "workspace-write",
}
_ABOUT_A_COMMAND = ("command", "cwd", "additionalPermissions", "networkApprovalContext")


class CodexDriver(Driver):
    def __init__(self, worker: Worker, listener: Listener, resume: str | None = None) -> None:
        super().__init__(worker, listener, resume)
        self._choice = ModelChoice()
        self._turn_id = ""
        self._started = trio.Event()
        self._ending: Any = None
        self._ended = trio.Event()
        # Open file changes by item id, since an approval request gives only that id.
        self._open_items: dict[str, Any] = {}
        self._streamed: set[str] = set()

    async def open(self, folder: str) -> None:
        client = {"name": "petbridge", "version": __version__}
        # Without this, a request leaves out the `additionalPermissions` that allowing it grants.
        capabilities = {"experimentalApi": True}
        await self.peer.request("initialize", {"clientInfo": client, "capabilities": capabilities})
        await self.peer.notify("initialized")
        place = {"cwd": folder} | _POLICY | ({"sandbox": "read-only"} if self.is_read_only else {})
        if self.resume:
            reply = await self.reopen("thread/resume", {"threadId": self.resume} | place)
        else:
            reply = await self.peer.request("thread/start", place)
        self.conversation = conversation_id(at(reply, "thread", "id"))
        model, level = text(at(reply, "model")), text(at(reply, "reasoningEffort"))
        self.current = ModelChoice(model=model, reasoning_level=level)

    async def models(self) -> list[Model]:
        reply = await self.peer.request("model/list", {"limit": 200})
        offers = [
            Model(
                text(at(model, "model")),
                text(at(model, "displayName")),
                reasoning_levels=read_options(
                    at(model, "supportedReasoningEfforts"), "reasoningEffort", "reasoningEffort"
                ),
                reasoning_default_level=text(at(model, "defaultReasoningEffort")),
            )
            for model in items(at(reply, "data"))
        ]
        # The list omits other providers' models, so add the current one. For the same reason,
        # `choose` does not validate.
        own = self.current.model
        return offers if own in [offer.id for offer in offers] else [Model(own, own), *offers]

    async def choose(self, choice: ModelChoice) -> None:
        self._choice = choice
        self.current = ModelChoice(
            model=choice.model or self.current.model,
            reasoning_level=choice.reasoning_level or self.current.reasoning_level,
        )

    async def turn(self, prompt: str) -> None:
        params = {"threadId": self.conversation, "input": [{"type": "text", "text": prompt}]}
        chosen = given({"model": self._choice.model, "effort": self._choice.reasoning_level})
        await self.peer.request("turn/start", params | chosen)
        await self._ended.wait()
        if (status := text(at(self._ending, "status"))) != "completed":
            why = text(at(self._ending, "error", "message"), MAX_TEXT) or status
            raise Failed("worker_error", f"Codex did not finish its turn: {why}")

    async def stop(self) -> None:
        await self._started.wait()
        await self.peer.request(
            "turn/interrupt", {"threadId": self.conversation, "turnId": self._turn_id}
        )

    def on_notification(self, method: str, params: Any) -> None:
        # A subagent's items are followed too, since its requests come here.
        item = at(params, "item")
        if method == "item/started" and at(item, "type") == "fileChange":
            self._open_items[text(at(item, "id"))] = item
        elif method == "item/completed":
            self._open_items.pop(text(at(item, "id")), None)
        if at(params, "threadId") != self.conversation:
            return
        match method, params:
            case "turn/started", {"turn": {"id": str(id)}}:
                self._turn_id = id
                self._started.set()
            case "serverRequest/resolved", {"requestId": int() | str() as request}:
                self.peer.abandon(request)
            case "turn/completed", {"turn": ending}:
                self._ending = ending
                self._ended.set()
            case "thread/tokenUsage/updated", {"tokenUsage": {"total": total}}:
                self.listener.count(read_tokens("session", total, *_TOKENS, *_TOKENS_IN_PART))
            case "item/agentMessage/delta", {"itemId": str(id), "delta": str(piece)}:
                self._streamed.add(id)
                self.listener.say(piece)
            case "item/completed", {
                "item": {"type": "agentMessage", "id": str(id), "text": str(whole)}
            }:
                self.listener.say("\n" if id in self._streamed else f"{whole}\n")
            case "item/started" | "item/completed", {"item": {"type": str(kind)}} if kind in TOOLS:
                status = text(at(item, "status")) or "completed"
                self.listener.tool(
                    TOOLS[kind], _title(item), status if method == "item/completed" else ""
                )

    async def on_request(self, method: str, params: Any) -> Any:
        reason = text(at(params, "reason"), MAX_TEXT)
        match method:
            case "item/commandExecution/requestApproval":
                about = {key: at(params, key) for key in _ABOUT_A_COMMAND}
                return await self._decide("Bash", about, reason)
            case "item/fileChange/requestApproval":
                changes = at(self._open_items.get(text(at(params, "itemId"))), "changes")
                about = {"grantRoot": at(params, "grantRoot")}
                about |= {
                    text(at(c, "path"), MAX_TEXT): at(c, "diff") or "(empty)"
                    for c in items(changes)
                }
                return await self._decide("apply_patch", about, reason)
            case "item/permissions/requestApproval":
                wanted = at(params, "permissions")
                answer = await self.listener.permit("permissions", wanted, reason)
                return {"permissions": wanted if answer and answer.granted else {}, "scope": "turn"}
            case "item/tool/requestUserInput":
                return {"answers": await self._ask(items(at(params, "questions")))}
            case "mcpServer/elicitation/request":
                return await self.ask_form(params, "mcp")
        return await super().on_request(method, params)

    async def _decide(self, tool: str, about: dict[str, Any], reason: str) -> dict[str, str]:
        cwd = text(about.get("cwd"), MAX_PATH)
        answer = await self.listener.permit(tool, given(about), reason, cwd)
        return {"decision": "cancel" if not answer else "accept" if answer.granted else "decline"}

    async def _ask(self, asked: list[Any]) -> dict[str, Any]:
        questions = {
            text(at(one, "id")): WorkerQuestion(
                text(at(one, "question"), MAX_TEXT),
                text(at(one, "header")),
                read_options(at(one, "options"), "label", "description"),
            )
            for one in asked
        }
        answer = await self.listener.ask(list(questions.values()))
        answers = answer.answers if answer else {}
        return {
            id: {"answers": [answers[one.question]]}
            for id, one in questions.items()
            if one.question in answers
        }


def _title(item: Any) -> str:
    paths = ", ".join(text(at(change, "path"), MAX_TEXT) for change in items(at(item, "changes")))
    return text(at(item, "command") or at(item, "tool") or at(item, "query") or paths, MAX_TEXT)
