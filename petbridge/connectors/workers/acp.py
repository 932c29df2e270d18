"""The driver for any agent that speaks version 1 of the Agent Client Protocol (ACP)."""

from typing import Any

from petbridge import __version__
from petbridge.connectors.jsonrpc import RpcError
from petbridge.connectors.payload import MAX_PATH, at, items, text
from petbridge.connectors.workers.driver import (
    MAX_TEXT,
    Driver,
    Listener,
    conversation_id,
    given,
    not_resumable,
    pick,
    read_options,
    read_tokens,
)
from petbridge.connectors.workers.types import Failed, Model, ModelChoice, Option
from petbridge.settings.workers import Worker

_LOGIN_NEEDED = -32000
_KINDS = ("read", "edit", "delete", "move", "search", "execute", "think", "fetch", "switch_mode")
_TOKENS = ("inputTokens", "outputTokens", "totalTokens", "cachedReadTokens", "thoughtTokens")
_HELLO = {
    "protocolVersion": 1,
    # With no `fs` or `terminal`, the agent uses its own tools.
    "clientCapabilities": {"elicitation": {"form": {}}},
    "clientInfo": {"name": "petbridge", "version": __version__},
}


class Acp(Driver):
    sends_jsonrpc_key = True

    def __init__(self, worker: Worker, listener: Listener, resume: str | None = None) -> None:
        super().__init__(worker, listener, resume)
        self._config: list[Any] = []
        # The model list of agents that predate `configOptions`, such as Gemini CLI.
        self._old_models: list[Option] = []
        # False until our turn starts, since loading a session replays its history as updates.
        self._listening = False
        # The latest chunk of the reply, in which Copilot reports a failure.
        self.last_piece = ""
        # The open tool calls. An update, or a permission request, may give only the id.
        self._calls: dict[str, dict[str, Any]] = {}

    async def open(self, folder: str) -> None:
        hello = await self.peer.request("initialize", _HELLO)
        if (version := at(hello, "protocolVersion")) != 1:
            raise Failed("worker_error", f"The worker speaks ACP version {version}, not 1.")
        can = at(hello, "agentCapabilities")
        place = {"cwd": folder, "mcpServers": []}
        if not self.resume:
            reply = await self._new_session(place)
        elif at(can, "sessionCapabilities", "resume") is not None:
            reply = await self.reopen("session/resume", {"sessionId": self.resume} | place)
        elif at(can, "loadSession"):
            reply = await self.reopen("session/load", {"sessionId": self.resume} | place)
        else:
            raise not_resumable("it does not support resuming")
        self.conversation = self.resume or conversation_id(at(reply, "sessionId"))
        self._old_models = read_options(at(reply, "models", "availableModels"), "modelId", "name")
        self.current = ModelChoice(model=text(at(reply, "models", "currentModelId"), 200))
        self._configured(reply)

    async def models(self) -> list[Model]:
        # ACP reports reasoning levels only for the model in use.
        thinking = {self.current.model: self._values("thought_level")}
        return [
            Model(model.value, model.label, reasoning_levels=thinking.get(model.value, []))
            for model in self._values("model") or self._old_models
        ]

    async def choose(self, choice: ModelChoice) -> None:
        if choice.model and self._old_models and not self._option("model"):
            model = pick(choice.model, [model.value for model in self._old_models])
            await self._call("session/set_model", modelId=model)
            self.current = ModelChoice(model=model)
        elif choice.model:
            await self._set("model", choice.model, "model")
        if choice.reasoning_level:
            await self._set("thought_level", choice.reasoning_level, "reasoning level")

    async def turn(self, prompt: str) -> None:
        self._listening = True
        reply = await self._call("session/prompt", prompt=[{"type": "text", "text": prompt}])
        if usage := at(reply, "usage"):
            self.listener.count(read_tokens("turn", usage, *_TOKENS))
        if (reason := text(at(reply, "stopReason"))) != "end_turn":
            raise Failed("worker_error", f"The worker stopped early: {reason or 'no reason'}.")

    async def stop(self) -> None:
        await self.peer.notify("session/cancel", {"sessionId": self.conversation})

    def on_notification(self, method: str, params: Any) -> None:
        ours = method == "session/update" and at(params, "sessionId") == self.conversation
        match at(params, "update") if ours and self._listening else None:
            case {"sessionUpdate": "agent_message_chunk", "content": {"text": str(piece)}}:
                self.last_piece = piece
                self.listener.say(piece)
            case {"sessionUpdate": "tool_call" | "tool_call_update", "toolCallId": str(id)}:
                self._tool_updated(id, params["update"])

    async def on_request(self, method: str, params: Any) -> Any:
        if method == "elicitation/create":
            return await self.ask_form(params, "other")
        if method != "session/request_permission":
            return await super().on_request(method, params)
        asked = at(params, "toolCall")
        call = self._calls.get(text(at(asked, "toolCallId")), {}) | _supplied_fields(asked)
        # The title may be a whole command, so only the kind names the tool.
        raw, title = call.get("rawInput"), text(call.get("title"), MAX_TEXT)
        input = raw if isinstance(raw, dict) else {"input": raw}
        more = {
            "title": title != input.get("command") and title,
            "locations": call.get("locations"),
            # Gemini CLI gives an edit only in this form.
            "content": not raw and at(asked, "content"),
        }
        cwd = text(input.get("workdir") or input.get("cwd"), MAX_PATH)
        answer = await self.listener.permit(_kind(call), given(input | more), cwd=cwd)
        # Never choose an "always" option: an answer must apply to this request alone.
        wanted = answer and ("allow_once" if answer.granted else "reject_once")
        for option in items(at(params, "options")):
            if wanted and at(option, "kind") == wanted:
                return {"outcome": {"outcome": "selected", "optionId": at(option, "optionId")}}
        return {"outcome": {"outcome": "cancelled"}}

    async def _new_session(self, place: dict[str, Any]) -> Any:
        try:
            return await self.peer.request("session/new", place)
        except RpcError as error:
            if error.code != _LOGIN_NEEDED:
                raise
            fix = "Run its program yourself once, and log in."
            raise Failed("provider_config_missing", f"The worker says: {error}. {fix}") from None

    def _tool_updated(self, id: str, news: dict[str, Any]) -> None:
        old = self._calls.get(id)
        call = self._calls[id] = (old or {}) | _supplied_fields(news)
        status, title = text(call.get("status")), text(call.get("title"), MAX_TEXT)
        if old is None:
            self.listener.tool(_kind(call), title)
        if status not in ("", "pending", at(old, "status")):
            self.listener.tool(_kind(call), title, status)
        if status in ("completed", "failed"):
            del self._calls[id]

    async def _call(self, method: str, **params: Any) -> Any:
        return await self.peer.request(method, {"sessionId": self.conversation} | params)

    async def _set(self, category: str, wanted: str, what: str) -> None:
        value = pick(wanted, [level.value for level in self._values(category)], what)
        id = at(self._option(category), "id")
        self._configured(await self._call("session/set_config_option", configId=id, value=value))

    def _configured(self, reply: Any) -> None:
        self._config = items(at(reply, "configOptions")) or self._config
        model, level = (
            text(at(self._option(category), "currentValue"), 200)
            for category in ("model", "thought_level")
        )
        self.current = ModelChoice(model=model or self.current.model, reasoning_level=level)

    def _option(self, category: str) -> Any:
        return next((each for each in self._config if at(each, "category") == category), None)

    def _values(self, category: str) -> list[Option]:
        listed = items(at(self._option(category), "options"))
        ungrouped = [one for each in listed for one in items(at(each, "options")) or [each]]
        return read_options(ungrouped, "value", "name")


def _supplied_fields(call: object) -> dict[str, Any]:
    return given({k: at(call, k) for k in ("kind", "title", "status", "rawInput", "locations")})


def _kind(call: dict[str, Any]) -> str:
    return str(call["kind"]) if call.get("kind") in _KINDS else "other"
