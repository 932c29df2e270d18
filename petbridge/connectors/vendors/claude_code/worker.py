"""Claude Code as a worker, through its stream-json mode."""

import contextlib
import uuid
from collections.abc import Mapping
from typing import Any

import trio

from petbridge.connectors.jsonrpc import Dialect, RpcError
from petbridge.connectors.payload import at, items, text
from petbridge.connectors.vendors.claude_code import trust
from petbridge.connectors.workers.driver import (
    MAX_TEXT,
    Driver,
    Listener,
    WorkerKind,
    given,
    not_resumable,
    number,
    pick,
    read_options,
    runs,
)
from petbridge.connectors.workers.types import (
    Failed,
    Model,
    ModelChoice,
    Option,
    Reply,
    Tokens,
    WorkerQuestion,
)
from petbridge.settings.workers import Worker

_STREAM_JSON = (
    *("--input-format", "stream-json", "--output-format", "stream-json"),
    *("--print", "--verbose", "--include-partial-messages"),
    *("--permission-prompt-tool", "stdio"),
    # With no mode given, Claude Code may start in auto mode, which never asks for permission.
    *("--permission-mode", "default"),
    # That tool would move the work out of the task's folder.
    "--disallowed-tools=EnterWorktree",
)
# A permission request does not name the shell's folder, so make every command start in the task's.
_FIXED_FOLDER = {"CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR": "1"}
# A tool that the user's settings allow never asks, so denying requests would not stop it.
_NO_TOOLS = ("--tools=", "--strict-mcp-config")
_MAX_PLAN = 50_000


class StreamJson(Dialect):
    """Control requests become JSON-RPC requests. Any other message is a notification."""

    def incoming(self, message: Any) -> Any:
        match message:
            case {"type": "control_request", "request_id": id, "request": request}:
                return {"id": id, "method": at(request, "subtype"), "params": request}
            case {"type": "control_response", "response": {"request_id": str(id)} as response}:
                ours = {"id": int(id) if id.isdecimal() else id}
                if response.get("subtype") == "error":
                    return ours | {"error": {"message": text(response.get("error"), MAX_TEXT)}}
                return ours | {"result": response.get("response")}
            case {"type": str(kind)}:
                return {"method": kind, "params": message}
        return message

    def outgoing(self, message: dict[str, Any]) -> dict[str, Any]:
        params = message.get("params", {})
        if "id" not in message:
            return {"type": message["method"], **params}
        if "method" in message:
            request = {"subtype": message["method"], **params}
            return {"type": "control_request", "request_id": str(message["id"]), "request": request}
        if "error" in message:
            response = {"subtype": "error", "error": message["error"].message}
        else:
            response = {"subtype": "success", "response": message["result"]}
        return {"type": "control_response", "response": response | {"request_id": message["id"]}}


class ClaudeCodeDriver(Driver):
    dialect = StreamJson()

    def __init__(self, worker: Worker, listener: Listener, resume: str | None = None) -> None:
        super().__init__(worker, listener, resume)
        self.conversation = resume or str(uuid.uuid4())
        self._models: list[Any] = []
        # The name and title of each open tool call, by its id.
        self._calls: dict[str, tuple[str, str]] = {}
        self._streamed = False
        # Running background subagents. Each reports in a later turn, so a result is not the end
        # yet.
        self._subagents = 0
        self._result: Any = None
        self._ended = trio.Event()

    def arguments(self, folder: str, env: Mapping[str, str]) -> list[str]:
        # With --print, Claude Code never asks for trust, and would run any repository's hooks.
        sources = [] if trust.is_trusted(folder, env) else ["--setting-sources=user"]
        tools = _NO_TOOLS if self.is_read_only else ()
        return [*sources, *tools, "--resume" if self.resume else "--session-id", self.conversation]

    async def open(self, folder: str) -> None:
        self._models = items(at(await self.peer.request("initialize"), "models"))
        await self._read_model()

    async def models(self) -> list[Model]:
        by_id = {
            text(at(model, "resolvedModel") or at(model, "value")): model for model in self._models
        }
        return [
            Model(
                id,
                text(at(model, "displayName")),
                reasoning_levels=[
                    Option(level, level)
                    for level in map(text, items(at(model, "supportedEffortLevels")))
                ],
            )
            for id, model in by_id.items()
        ]

    async def choose(self, choice: ModelChoice) -> None:
        try:
            # Claude Code accepts aliases and ids that it does not list, so let it validate the
            # name.
            if choice.model:
                await self.peer.request("set_model", {"model": choice.model})
        except RpcError as error:
            raise Failed("provider_config_invalid", f"Claude Code says: {error}") from None
        if choice.reasoning_level:
            known = {o.value: o for model in await self.models() for o in model.reasoning_levels}
            settings = {"effortLevel": pick(choice.reasoning_level, list(known), "reasoning level")}
            await self.peer.request("apply_flag_settings", {"settings": settings})
        await self._read_model()

    async def turn(self, prompt: str) -> None:
        await self.peer.notify("user", {"message": {"role": "user", "content": prompt}})
        await self._ended.wait()
        # An API error has the subtype "success", so check `is_error` instead.
        if at(self._result, "is_error"):
            errors = items(at(self._result, "errors")) or [at(self._result, "result")]
            why = " ".join(text(error, MAX_TEXT) for error in errors)
            if "/login" in why:
                fix = "Run claude yourself once, and log in."
                raise Failed("provider_config_missing", f"Claude Code says: {why}. {fix}")
            raise Failed("worker_error", f"Claude Code did not finish its turn: {why}")

    async def stop(self) -> None:
        await self.peer.request("interrupt")

    def on_notification(self, method: str, params: Any) -> None:
        is_subagent = bool(at(params, "parent_tool_use_id"))
        match params:
            case {"type": "control_cancel_request", "request_id": str(id)}:
                self.peer.abandon(id)
            case {"event": {"delta": {"type": "text_delta", "text": str(piece)}}} if (
                not is_subagent
            ):
                self._streamed = True
                self.listener.say(piece)
            case {"type": "assistant" | "user", "message": {"content": list(blocks)}}:
                for block in blocks:
                    self._read_block(block, is_reply=method == "assistant" and not is_subagent)
            case {"subtype": "background_tasks_changed", "tasks": list(tasks)}:
                # A background shell, such as a server, may never end and is not waited for.
                self._subagents = sum(at(task, "task_type") == "local_agent" for task in tasks)
            case {"type": "result", "startup_failure_reason": "resume_target_not_found"}:
                raise not_resumable("Claude Code no longer has it")
            case {"type": "result"}:
                self._result = params
                self.listener.count(_tokens(at(params, "usage")))
                if at(params, "is_error") or not self._subagents:
                    self._ended.set()

    async def on_request(self, method: str, params: Any) -> Any:
        if method == "elicitation":
            return await self.ask_form(
                params | {"requestedSchema": params.get("requested_schema")}, "mcp"
            )
        if method != "can_use_tool":
            return await super().on_request(method, params)
        tool, input = text(at(params, "tool_name")), at(params, "input")
        if tool == "AskUserQuestion":
            reply = await self.listener.ask([_question(q) for q in items(at(input, "questions"))])
            return _decision(reply, input | {"answers": reply.answers if reply else {}})
        if tool == "ExitPlanMode":
            plan = text(at(input, "plan"), _MAX_PLAN) or "May it stop planning and begin?"
            return _decision(await self.listener.ask([WorkerQuestion(plan, is_plan=True)]), input)
        reason = text(at(params, "decision_reason"), MAX_TEXT)
        return _decision(await self.listener.permit(tool, input, reason), input)

    def _read_block(self, block: Any, *, is_reply: bool) -> None:
        match block:
            case {"type": "text", "text": str(whole)} if is_reply:
                self.listener.say("\n" if self._streamed else f"{whole}\n")
                self._streamed = False
            case {"type": "tool_use", "id": str(id), "name": name, "input": input}:
                about = (
                    at(input, key) for key in ("command", "file_path", "pattern", "description")
                )
                self._calls[id] = text(name), text(next(filter(None, about), ""), MAX_TEXT)
                self.listener.tool(*self._calls[id])
            case {"type": "tool_result", "tool_use_id": str(id)} if id in self._calls:
                status = "failed" if block.get("is_error") else "completed"
                self.listener.tool(*self._calls.pop(id), status)

    async def _read_model(self) -> None:
        # Older versions cannot report their settings, and the model is then left unnamed.
        with contextlib.suppress(RpcError):
            applied = at(await self.peer.request("get_settings"), "applied")
            model, level = text(at(applied, "model")), text(at(applied, "effort"))
            self.current = ModelChoice(model=model, reasoning_level=level)


def _question(asked: Any) -> WorkerQuestion:
    return WorkerQuestion(
        text(at(asked, "question"), MAX_TEXT),
        text(at(asked, "header")),
        read_options(at(asked, "options"), "label", "description"),
        multiple=at(asked, "multiSelect") is True,
    )


def _decision(reply: Reply | None, input: Any) -> dict[str, Any]:
    if reply and reply.granted:
        return {"behavior": "allow", "updatedInput": input}
    why = (reply.reason or "The user declined.") if reply else "The task is being stopped."
    return given({"behavior": "deny", "message": why, "interrupt": reply is None})


def _tokens(usage: Any) -> Tokens:
    return Tokens(
        "turn",
        input_tokens=number(at(usage, "input_tokens")),
        output_tokens=number(at(usage, "output_tokens")),
        cached_input_tokens=number(at(usage, "cache_read_input_tokens")),
        reasoning_tokens=number(at(usage, "output_tokens_details", "thinking_tokens")),
    )


KIND = WorkerKind(ClaudeCodeDriver, runs("claude", *_STREAM_JSON, ask_env=_FIXED_FOLDER))
