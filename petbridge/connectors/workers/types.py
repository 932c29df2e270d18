"""What passes between a worker and the hub. Tasks store some of these: rename no field."""

from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct


class Failed(Exception):
    """Why a worker could not start or finish. The codes are listed in docs/tasks.md."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message


class Launch(NamedTuple):
    command: list[str]
    env: dict[str, str]


class ModelChoice(Struct, kw_only=True, forbid_unknown_fields=True):
    """Where a field is empty, the worker chooses."""

    model: Annotated[str, Meta(max_length=200)] = ""
    reasoning_level: Annotated[str, Meta(max_length=200)] = ""


class Tokens(Struct, frozen=True):
    """Token counts as the worker gave them, never summed or estimated, covering one `scope`."""

    scope: Literal["turn", "session", "attempt"]
    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    cached_input_tokens: int | None = None
    reasoning_tokens: int | None = None


class Option(Struct, frozen=True):
    value: str
    label: str


class Model(Struct, frozen=True, omit_defaults=True):
    """A model that a worker offers. `id` is `provider/model` if the worker has providers."""

    id: str
    label: str
    context_window: int | None = None
    max_output_tokens: int | None = None
    reasoning_levels: list[Option] = []
    reasoning_default_level: str = ""
    disabled_reason: str = ""


class WorkerQuestion(Struct, frozen=True):
    question: str
    header: str = ""
    options: list[Option] = []
    # A plan is accepted or declined, and takes no answer.
    is_plan: bool = False
    # Several options may be chosen. The answer joins them with commas.
    multiple: bool = False


class Reply(Struct, frozen=True):
    """What a worker is told about its request."""

    granted: bool
    # The answers, keyed by each question's text.
    answers: dict[str, str] = {}
    reason: str = ""
