"""A driver translates between one worker's protocol and the hub. It makes no decisions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, Self

from msgspec.structs import replace

from ding.text import shorten
from petbridge.connectors.jsonrpc import METHOD_NOT_FOUND, Dialect, Peer, RpcError
from petbridge.connectors.payload import at, items, text
from petbridge.connectors.workers.types import (
    Failed,
    Launch,
    Model,
    ModelChoice,
    Option,
    Reply,
    Tokens,
    WorkerQuestion,
)
from petbridge.settings.workers import Worker

MAX_TEXT = 10_000


class Listener:
    """Receives a driver's events and requests. This base ignores events and refuses requests."""

    def say(self, text: str) -> None:
        """A piece of the reply. Never hidden reasoning."""

    def tool(self, name: str, title: str, status: str = "") -> None:
        """A tool call begins, or has a new `status`."""

    def count(self, tokens: Tokens) -> None:
        pass

    async def permit(self, tool: str, input: Any, reason: str = "", cwd: str = "") -> Reply | None:
        """Ask for a permission. None if the turn is being stopped.

        `tool` is shown on devices, so it must not contain a command. `cwd` is the command's own
        folder, if any.
        """
        return None

    async def ask(self, questions: list[WorkerQuestion]) -> Reply | None:
        return None


class Driver(ABC):
    """One conversation with one process. Its methods raise Failed, RpcError or Closed."""

    # Whether messages carry the `jsonrpc` key.
    sends_jsonrpc_key: ClassVar[bool] = False
    dialect: ClassVar[Dialect] = Dialect()
    peer: Peer

    def __init__(self, worker: Worker, listener: Listener, resume: str | None = None) -> None:
        self.worker = worker
        self.listener = listener
        # The conversation to continue, if it is not a new one.
        self.resume = resume
        self.is_read_only = False
        self.conversation = ""
        # The model and reasoning level that the worker reports using.
        self.current = ModelChoice()

    @classmethod
    def read_only(cls, worker: Worker, listener: Listener) -> Self:
        """A driver that takes away what its worker could use to write without asking."""
        # With "allow", some workers would act without a request that could be refused.
        driver = cls(replace(worker, permissions="ask"), listener)
        driver.is_read_only = True
        return driver

    def arguments(self, folder: str, env: Mapping[str, str]) -> list[str]:
        """The arguments to append to the worker's command for this conversation."""
        return []

    @abstractmethod
    async def open(self, folder: str) -> None:
        """Begin or resume the conversation. Sets `conversation` and `current`."""

    @abstractmethod
    async def models(self) -> list[Model]: ...

    @abstractmethod
    async def choose(self, choice: ModelChoice) -> None: ...

    @abstractmethod
    async def turn(self, prompt: str) -> None:
        """Return when the worker has finished."""

    @abstractmethod
    async def stop(self) -> None:
        """Ask the worker to end its turn."""

    @abstractmethod
    def on_notification(self, method: str, params: Any) -> None: ...

    async def on_request(self, method: str, params: Any) -> Any:
        raise RpcError(METHOD_NOT_FOUND, f"Method not found: {method}")

    async def reopen(self, method: str, params: Any) -> Any:
        try:
            return await self.peer.request(method, params)
        except RpcError as error:
            raise not_resumable(str(error)) from None

    async def ask_form(self, params: Any, tool: str) -> dict[str, Any]:
        """Answers an MCP or ACP elicitation. A form with no fields is a permission request."""
        message = text(at(params, "message"), MAX_TEXT)
        fields = at(params, "requestedSchema", "properties")
        if not (isinstance(fields, dict) and fields):
            about = {"message": message, "url": at(params, "url")}
            about["arguments"] = at(params, "_meta", "tool_params")
            return _form_reply(await self.listener.permit(tool, given(about)), {})
        asked = {key: message if len(fields) == 1 else f"{message} ({key})" for key in fields}
        questions = [
            WorkerQuestion(
                asked[key],
                text(at(field, "description") or at(field, "title"), MAX_TEXT),
                _options(field),
                multiple=at(field, "type") == "array",
            )
            for key, field in fields.items()
        ]
        answer = await self.listener.ask(questions)
        answers = answer.answers if answer else {}
        content = {k: _typed(answers[q], fields[k]) for k, q in asked.items() if q in answers}
        return _form_reply(answer, content)


class WorkerKind(NamedTuple):
    """How a connector's program works as a worker."""

    driver: type[Driver]
    # Builds the launch from the worker's settings and environment. May raise Failed.
    launch: Callable[[Worker, Mapping[str, str]], Launch]


def runs(
    program: str, *arguments: str, ask_env: Mapping[str, str] | None = None
) -> Callable[[Worker, Mapping[str, str]], Launch]:
    """The usual `launch`. `ask_env` is added to the environment unless permissions are "allow"."""

    def launch(worker: Worker, env: Mapping[str, str]) -> Launch:
        command = list(worker.command or [program])
        # A configured command that has the first argument is taken to be complete.
        if arguments[0] not in command:
            command += arguments
        return Launch(command, {} if worker.permissions == "allow" else dict(ask_env or {}))

    return launch


def not_resumable(why: str) -> Failed:
    return Failed(
        "session_not_resumable",
        f"The worker cannot resume its conversation: {shorten(why, 300)}. "
        "Continue again, and a new one starts with the whole brief.",
    )


def conversation_id(value: object) -> str:
    if name := text(value, 200):
        return name
    raise Failed("invalid_json", "The worker's reply names no conversation.")


def pick(wanted: str, ids: Sequence[str], what: str = "model") -> str:
    """The id that `wanted` names, ignoring case and with or without its provider prefix."""
    if wanted in ids:
        return wanted
    fitting = [id for id in ids if f"/{id}".casefold().endswith(f"/{wanted}".casefold())]
    if len(fitting) == 1:
        return fitting[0]
    problem = f"more than one {what}" if fitting else f"no {what}"
    choices = shorten(", ".join(fitting or ids), 500) or "none"
    raise Failed(
        "provider_config_invalid", f"The worker has {problem} {wanted!r}. It has: {choices}."
    )


def read_tokens(scope: Literal["turn", "session", "attempt"], usage: object, *keys: str) -> Tokens:
    """`keys` are the worker's names for the fields of Tokens, in their order."""
    return Tokens(scope, *(number(at(usage, key)) for key in keys))


def number(value: object) -> int | None:
    return value if type(value) is int and 0 <= value < 2**63 else None


def read_options(options: object, value: str, label: str) -> list[Option]:
    named = ((text(at(o, value), 200), text(at(o, label), 200)) for o in items(options))
    return [Option(value, label or value) for value, label in named if value]


def given(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}


def _options(field: object) -> list[Option]:
    choice = at(field, "items") or field
    plain = [Option(value, value) for value in map(text, items(at(choice, "enum")))]
    return plain or read_options(at(choice, "oneOf") or at(choice, "anyOf"), "const", "title")


def _typed(answer: str, field: object) -> object:
    """Converts a text answer to the form field's type. If that fails, the answer stays text."""
    try:
        match at(field, "type"):
            case "boolean":
                return answer.strip().lower() in ("true", "yes", "y", "1")
            case "integer":
                return int(answer)
            case "number":
                return float(answer)
            case "array":
                return [part.strip() for part in answer.split(",")]
    except ValueError:
        pass
    return answer


def _form_reply(answer: Reply | None, content: dict[str, Any]) -> dict[str, Any]:
    if answer and answer.granted:
        return {"action": "accept", "content": content}
    return {"action": "decline" if answer else "cancel"}
