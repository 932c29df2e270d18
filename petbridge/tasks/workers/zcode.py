"""ZCode, through its app-server. Its schemas are strict, so nothing extra is sent."""

import re
from collections.abc import Mapping
from typing import Any

import trio

from petbridge.connectors.payload import at, items, text
from petbridge.settings.workers import Worker
from petbridge.tasks.asks import Choice
from petbridge.tasks.errors import Failed
from petbridge.tasks.workers.driver import (
    MAX_TEXT,
    Driver,
    Launch,
    Listener,
    Offer,
    Question,
    given,
    levels,
    number,
    pick,
    read_tokens,
    session_named,
)
from petbridge.tasks.workers.zcode_install import launch_zcode

_TOKENS = ("inputTokens", "outputTokens", "totalTokens", "cachedInputTokens", "reasoningTokens")
_TOOL_STATUS = {"started": "in_progress", "result": "completed", "error": "failed"}
_EXHAUSTED = re.compile(r"quota|usage.(limit|exhausted)|insufficient.balance", re.IGNORECASE)
_PREFERENCES = {
    "nativeSearchEnhancementsEnabled": False,
    "memoryEnabled": False,
    "askUserQuestionAutoResolutionEnabled": False,
}


class ZCode(Driver):
    def __init__(self, worker: Worker, listener: Listener) -> None:
        super().__init__(worker, listener)
        self._available: dict[str, Any] = {}
        self._seq = 0
        # A resumed session may first tell of its old turns.
        self._listening = False
        self._turn_id: object = None
        self._said: list[str] = []
        self._failure: Failed | None = None
        self._ended = trio.Event()
        # One requestId can come again under a new id: it is asked once, and each is answered.
        self._asking: dict[str, trio.Lock] = {}
        self._replies: dict[str, Any] = {}

    @staticmethod
    def launch(worker: Worker, env: Mapping[str, str]) -> Launch:
        return launch_zcode(worker, env)

    async def open(self, folder: str, resume: str | None) -> None:
        place = {"workspace": {"workspacePath": folder, "workspaceKey": folder}}
        mode = "yolo" if self.worker.permissions == "allow" else "build"
        if resume:
            reply = await self.reopen("session/resume", {"sessionId": resume} | place)
            self.session = resume
            await self._tell("session/setMode", mode=mode)
        else:
            how = {"mode": mode, "persistence": "immediate"}
            reply = await self.peer.request("session/create", place | how)
            self.session = session_named(at(reply, "session", "sessionId"))
            self._listening = True
        self._seq = number(at(reply, "runtime", "eventSeq")) or 0
        available = items(at(reply, "settings", "model", "available"))
        self._available = {_id_of(at(model, "ref")): model for model in available}
        self._note_model(reply)

    async def models(self) -> list[Offer]:
        return [
            Offer(
                id,
                text(at(model, "label")) or id,
                number(at(model, "contextWindow")),
                number(at(model, "maxOutputTokens")),
                levels(at(model, "reasoning", "levels"), "value", "label"),
                text(at(model, "reasoning", "defaultLevel")),
                text(at(model, "disabledReason"), 500),
            )
            for id, model in self._available.items()
        ]

    async def choose(self, choice: Choice) -> None:
        id = pick(choice.model or self.current.model, list(self._available))
        offer = self._available[id]
        model = {key: at(offer, "ref", key) for key in ("providerId", "modelId")}
        if level := choice.reasoning_level or at(offer, "reasoning", "defaultLevel"):
            model["options"] = {"reasoningLevel": level}
        self._note_model(
            await self._tell("session/setModel", model=model, persistAsWorkspaceLastUsed=False)
        )
        if self.current.model != id:
            raise Failed("provider_config_invalid", f"ZCode did not change its model to {id}.")

    async def turn(self, prompt: str) -> None:
        await self._tell(
            "session/subscribe",
            deliveryKind="desktop-continuous",
            includeSnapshot=False,
            afterSeq=self._seq,
        )
        await self._tell("session/send", content=prompt)
        await self._ended.wait()
        if self._failure:
            raise self._failure

    async def stop(self) -> None:
        await self._tell("session/stop")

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

    def _is_news(self, event: Any) -> bool:
        seq = number(at(event, "seq")) or 0
        if at(event, "sessionId") != self.session or seq <= self._seq:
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
            Question(
                text(at(one, "question"), MAX_TEXT),
                text(at(one, "header")),
                levels(at(one, "options"), "value", "label"),
                is_plan,
            )
            for one in items(at(params, "questions"))
        ]
        fallback = Question(prompt or "May it go on?", is_plan=is_plan)
        answer = await self.listener.ask(questions or [fallback])
        if not (answer and answer.granted):
            return {"action": "decline"}
        content = {"answer_0": "approve"} if is_plan else {"answers": answer.answers}
        return {"action": "accept", "content": content}

    async def _tell(self, method: str, **params: Any) -> Any:
        return await self.peer.request(method, {"sessionId": self.session} | params)

    def _note_model(self, reply: Any) -> None:
        if current := at(reply, "settings", "model", "current"):
            level = text(at(current, "options", "reasoningLevel"))
            self.current = Choice(model=_id_of(current), reasoning_level=level)


def _id_of(ref: object) -> str:
    return f"{text(at(ref, 'providerId'), 99)}/{text(at(ref, 'modelId'), 100)}"
