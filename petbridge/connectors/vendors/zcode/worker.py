"""ZCode, through its app-server. Its schemas are strict, so nothing extra is sent."""

import contextlib
import re
from typing import Any

import trio

from petbridge.connectors.jsonrpc import RpcError
from petbridge.connectors.payload import at, items, text
from petbridge.connectors.workers.driver import (
    MAX_TEXT,
    Driver,
    Listener,
    conversation_id,
    given,
    number,
    pick,
    read_options,
    read_tokens,
)
from petbridge.connectors.workers.types import Failed, Model, ModelChoice, WorkerQuestion
from petbridge.settings.workers import Worker

_TOKENS = ("inputTokens", "outputTokens", "totalTokens", "cachedInputTokens", "reasoningTokens")
_TOOL_STATUS = {"started": "in_progress", "result": "completed", "error": "failed"}
_EXHAUSTED = re.compile(r"quota|usage.(limit|exhausted)|insufficient.balance", re.IGNORECASE)
_PREFERENCES = {
    "nativeSearchEnhancementsEnabled": False,
    "memoryEnabled": False,
    "askUserQuestionAutoResolutionEnabled": False,
}


class ZCodeDriver(Driver):
    def __init__(self, worker: Worker, listener: Listener, resume: str | None = None) -> None:
        super().__init__(worker, listener, resume)
        self._available: dict[str, Any] = {}
        self._seq = 0
        # False while a resumed conversation may be replaying old turns, and between turns.
        self._listening = False
        self._turn_id: object = None
        self._said: list[str] = []
        self._failure: Failed | None = None
        self._ended = trio.Event()
        # ZCode can repeat a `requestId` under a new JSON-RPC id. Ask once, and reply to each copy.
        self._asking: dict[str, trio.Lock] = {}
        self._replies: dict[str, Any] = {}

    async def open(self, folder: str) -> None:
        place = {"workspace": {"workspacePath": folder, "workspaceKey": folder}}
        mode = "yolo" if self.worker.permissions == "allow" else "build"
        if self.resume:
            reply = await self.reopen("session/resume", {"sessionId": self.resume} | place)
            self.conversation = self.resume
            await self._call("session/setMode", mode=mode)
        else:
            how = {"mode": mode, "persistence": "immediate"}
            reply = await self.peer.request("session/create", place | how)
            self.conversation = conversation_id(at(reply, "session", "sessionId"))
            self._listening = True
        self._seq = number(at(reply, "runtime", "eventSeq")) or 0
        available = items(at(reply, "settings", "model", "available"))
        self._available = {_id_of(at(model, "ref")): model for model in available}
        self._note_model(reply)

    async def models(self) -> list[Model]:
        return [
            Model(
                id,
                text(at(model, "label")) or id,
                number(at(model, "contextWindow")),
                number(at(model, "maxOutputTokens")),
                read_options(at(model, "reasoning", "levels"), "value", "label"),
                text(at(model, "reasoning", "defaultLevel")),
                text(at(model, "disabledReason"), 500),
            )
            for id, model in self._available.items()
        ]

    async def choose(self, choice: ModelChoice) -> None:
        id = pick(choice.model or self.current.model, list(self._available))
        offer = self._available[id]
        model = {key: at(offer, "ref", key) for key in ("providerId", "modelId")}
        if level := choice.reasoning_level or at(offer, "reasoning", "defaultLevel"):
            model["options"] = {"reasoningLevel": level}
        self._note_model(
            await self._call("session/setModel", model=model, persistAsWorkspaceLastUsed=False)
        )
        if self.current.model != id:
            raise Failed("provider_config_invalid", f"ZCode did not change its model to {id}.")

    async def turn(self, prompt: str) -> None:
        await self._call(
            "session/subscribe",
            deliveryKind="desktop-continuous",
            includeSnapshot=False,
            afterSeq=self._seq,
        )
        await self._call("session/send", content=prompt)
        while True:
            await self._ended.wait()
            if self._failure:
                raise self._failure
            self._ended = trio.Event()
            # A background subagent outlives its turn, and reports in a later one.
            if not (await self._subagents_run() or self._listening or self._ended.is_set()):
                return

    async def stop(self) -> None:
        await self._call("session/stop")

    def on_notification(self, method: str, params: Any) -> None:
        if method != "session/event" or not self._is_news(params):
            return
        payload = at(params, "payload")
        tool = text(at(payload, "toolName")) or "tool"
        match at(params, "type"), payload:
            case "model.streaming", {"kind": "text_delta", "delta": str(piece)}:
                self._said.append(piece)
                self.listener.say(piece)
            case "model.streaming", {"kind": "tool_call"}:
                self.listener.tool(tool, "")
            case "tool.updated", {"kind": str(kind)} if kind in _TOOL_STATUS:
                self.listener.tool(tool, "", _TOOL_STATUS[kind])
            case "turn.completed", _:
                self._complete(payload)
            case "turn.failed", _:
                error = at(payload, "error")
                why = " ".join(text(at(error, key), MAX_TEXT) for key in ("type", "message"))
                code = "zcode_usage_exhausted" if _EXHAUSTED.search(why) else "worker_error"
                self._failure = Failed(code, f"ZCode did not finish its turn: {why.strip()}")
                self._ended.set()

    async def on_request(self, method: str, params: Any) -> Any:
        if method == "session/requestRuntimePreferences":
            return _PREFERENCES
        answer = {
            "interaction/requestPermission": self._permit,
            "interaction/requestUserInput": self._ask,
        }.get(method)
        if answer is None:
            return await super().on_request(method, params)
        if not (id := text(at(params, "requestId"), 512)):
            raise Failed("invalid_json", f"ZCode's {method} has no requestId.")
        async with self._asking.setdefault(id, trio.Lock()):
            if id not in self._replies:
                self._replies[id] = await answer(params)
        return self._replies[id]

    async def _subagents_run(self) -> bool:
        # Older versions lack the method.
        with contextlib.suppress(RpcError):
            return bool(at(await self._call("session/subagents"), "running"))
        return False

    def _is_news(self, event: Any) -> bool:
        seq = number(at(event, "seq")) or 0
        if at(event, "sessionId") != self.conversation or seq <= self._seq:
            return False
        self._seq = seq
        turn = at(event, "turnId")
        if at(event, "type") == "turn.started" and self._turn_id is None:
            self._listening, self._turn_id = True, turn
        return self._listening and (self._turn_id is None or turn in (None, self._turn_id))

    def _complete(self, payload: Any) -> None:
        response = at(payload, "response")
        if isinstance(response, str) and response.strip() not in "".join(self._said):
            self.listener.say(f"\n{response}" if self._said else response)
        if usage := at(payload, "usage"):
            self.listener.count(read_tokens("turn", usage, *_TOKENS))
        if (result := text(at(payload, "resultType"))) not in ("success", ""):
            self._failure = Failed("worker_error", f"ZCode did not finish its turn: {result}.")
        self._listening, self._turn_id = False, None
        self._ended.set()

    async def _permit(self, params: Any) -> dict[str, Any]:
        if not any(text(at(o, "kind")).startswith("allow") for o in items(at(params, "options"))):
            return {"decision": "deny", "reason": "The request offers no way to allow it."}
        tool, reason = text(at(params, "toolName")), text(at(params, "reason"), MAX_TEXT)
        answer = await self.listener.permit(tool or "tool", at(params, "input"), reason)
        decision = "allow" if answer and answer.granted else "deny"
        return given({"decision": decision, "reason": answer and answer.reason})

    async def _ask(self, params: Any) -> dict[str, Any]:
        prompt = text(at(params, "prompt"), MAX_TEXT)
        is_plan = at(params, "schema", "interaction") == "plan_approval"
        questions = [
            WorkerQuestion(
                text(at(one, "question"), MAX_TEXT),
                text(at(one, "header")),
                read_options(at(one, "options"), "value", "label"),
                is_plan,
                at(one, "multiSelect") is True,
            )
            for one in items(at(params, "questions"))
        ]
        fallback = WorkerQuestion(prompt or "May it go on?", is_plan=is_plan)
        answer = await self.listener.ask(questions or [fallback])
        if not (answer and answer.granted):
            return {"action": "decline"}
        content = {"answer_0": "approve"} if is_plan else {"answers": answer.answers}
        return {"action": "accept", "content": content}

    async def _call(self, method: str, **params: Any) -> Any:
        return await self.peer.request(method, {"sessionId": self.conversation} | params)

    def _note_model(self, reply: Any) -> None:
        if current := at(reply, "settings", "model", "current"):
            level = text(at(current, "options", "reasoningLevel"))
            self.current = ModelChoice(model=_id_of(current), reasoning_level=level)


def _id_of(ref: object) -> str:
    return f"{text(at(ref, 'providerId'), 99)}/{text(at(ref, 'modelId'), 100)}"
