"""Pi as a worker, through its RPC mode. The extension in hooks/plugins/pi-worker makes it ask."""

import json
from collections.abc import Mapping
from typing import Any

import trio

from petbridge.connectors.jsonrpc import Dialect, RpcError
from petbridge.connectors.payload import at, items, parse, text
from petbridge.connectors.row_fields import detail_of
from petbridge.connectors.workers.driver import (
    MAX_TEXT,
    Driver,
    Listener,
    WorkerKind,
    conversation_id,
    given,
    number,
    pick,
    read_tokens,
    runs,
)
from petbridge.connectors.workers.types import Failed, Model, ModelChoice, Option, WorkerQuestion
from petbridge.settings.bundled import bundled
from petbridge.settings.workers import Worker

# The title of the dialog with which our extension asks for a permission.
_PERMISSION = "petbridge:permission"
_DIALOGS = ("select", "confirm", "input", "editor")
_CANCELLED = {"cancelled": True}


class Records(Dialect):
    """Commands and dialogs become JSON-RPC requests. Any other record is a notification."""

    def incoming(self, message: Any) -> Any:
        match message:
            case {"type": "response", "id": str(id)} if id.isdecimal():
                if message.get("success"):
                    return {"id": int(id), "result": message.get("data")}
                return {"id": int(id), "error": {"message": text(message.get("error"), MAX_TEXT)}}
            case {"type": "extension_ui_request", "id": id, "method": kind} if kind in _DIALOGS:
                return {"id": id, "method": kind, "params": message}
            case {"type": str(kind)}:
                return {"method": kind, "params": message}
        return message

    def outgoing(self, message: dict[str, Any]) -> dict[str, Any]:
        id = str(message["id"])
        if "method" in message:
            return {"id": id, "type": message["method"], **message.get("params", {})}
        return {"id": id, "type": "extension_ui_response", **message.get("result", _CANCELLED)}


class PiDriver(Driver):
    dialect = Records()

    def __init__(self, worker: Worker, listener: Listener, resume: str | None = None) -> None:
        super().__init__(worker, listener, resume)
        # The title of each open tool call, by its id.
        self._calls: dict[str, str] = {}
        self._last_message: Any = None
        self._settled = trio.Event()

    def arguments(self, folder: str, env: Mapping[str, str]) -> list[str]:
        asking = ["-e", str(bundled("hooks") / "plugins/pi-worker/ask.js")]
        return [*asking, "--session", self.resume] if self.resume else asking

    async def open(self, folder: str) -> None:
        await self._read_state()

    async def models(self) -> list[Model]:
        # Pi reports reasoning levels only for the model in use.
        thinking = {self.current.model: [Option(each, each) for each in await self._levels()]}
        return [
            Model(
                _name(model),
                text(at(model, "name")),
                number(at(model, "contextWindow")),
                number(at(model, "maxTokens")),
                thinking.get(_name(model), []),
            )
            for model in items(at(await self.peer.request("get_available_models"), "models"))
        ]

    async def choose(self, choice: ModelChoice) -> None:
        if choice.model:
            name = pick(choice.model, [model.id for model in await self.models()])
            provider, _, id = name.partition("/")
            await self.peer.request("set_model", {"provider": provider, "modelId": id})
        if choice.reasoning_level:
            level = pick(choice.reasoning_level, await self._levels(), "reasoning level")
            await self.peer.request("set_thinking_level", {"level": level})
        await self._read_state()

    async def turn(self, prompt: str) -> None:
        try:
            taken = await self.peer.request("prompt", {"message": prompt})
        except RpcError as error:
            code = "provider_config_missing" if "/login" in str(error) else "worker_error"
            raise Failed(code, f"Pi says: {error}") from None
        if at(taken, "disposition") == "handled":
            raise Failed(
                "worker_error", "One of Pi's extensions took the prompt, and began no turn."
            )
        await self._settled.wait()
        used = at(await self.peer.request("get_session_stats"), "tokens")
        self.listener.count(read_tokens("session", used, "input", "output", "total", "cacheRead"))
        if (reason := text(at(self._last_message, "stopReason"))) != "stop":
            why = text(at(self._last_message, "errorMessage"), MAX_TEXT) or reason or "no reason"
            raise Failed("worker_error", f"Pi did not finish its turn: {why}")

    async def stop(self) -> None:
        await self.peer.request("abort")

    def on_notification(self, method: str, params: Any) -> None:
        match params:
            case {"assistantMessageEvent": {"type": "text_delta", "delta": str(piece)}}:
                self.listener.say(piece)
            case {"type": "message_end", "message": {"role": "assistant"} as message}:
                self._last_message = message
            case {"type": "tool_execution_start", "toolCallId": str(id), "toolName": name}:
                self._calls[id] = detail_of(params.get("args"))
                self.listener.tool(text(name), self._calls[id])
            case {"type": "tool_execution_end", "toolCallId": str(id), "toolName": name}:
                status = "failed" if params.get("isError") else "completed"
                self.listener.tool(text(name), self._calls.pop(id, ""), status)
            case {"type": "agent_settled"}:
                self._settled.set()

    async def on_request(self, method: str, params: Any) -> Any:
        """Answers a dialog from our extension, or from one of the user's extensions."""
        title = text(params.get("title"), MAX_TEXT)
        if title == _PERMISSION:
            call = parse(str(params.get("placeholder")))
            reply = await self.listener.permit(text(call.get("tool")), call.get("input"))
            verdict = {"granted": reply.granted, "reason": reply.reason} if reply else {}
            return {"value": json.dumps(verdict)}
        if method == "confirm":
            about = given({"title": title, "message": params.get("message")})
            reply = await self.listener.permit("extension", about)
            return {"confirmed": bool(reply and reply.granted)}
        labels = (text(label, MAX_TEXT) for label in items(params.get("options")))
        question = WorkerQuestion(title, options=[Option(label, label) for label in labels])
        reply = await self.listener.ask([question])
        return {"value": reply.answers[title]} if reply and title in reply.answers else _CANCELLED

    async def _levels(self) -> list[str]:
        reply = await self.peer.request("get_available_thinking_levels")
        return list(map(text, items(at(reply, "levels"))))

    async def _read_state(self) -> None:
        state = await self.peer.request("get_state")
        self.conversation = conversation_id(at(state, "sessionId"))
        level = text(at(state, "thinkingLevel"))
        self.current = ModelChoice(model=_name(at(state, "model")), reasoning_level=level)


def _name(model: object) -> str:
    return f"{text(at(model, 'provider'))}/{text(at(model, 'id'))}" if model else ""


WORKER = WorkerKind(PiDriver, runs("pi", "--mode", "rpc"))
