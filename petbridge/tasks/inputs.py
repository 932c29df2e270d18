"""What a delegator sends. The routes and the MCP tools validate it with the same structs."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

MAX_WAIT_MS = 25_000

TaskId = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]
Name = Annotated[str, Meta(max_length=200)]
PathText = Annotated[str, Meta(max_length=4096, pattern=r"^[^\x00]*$")]
Text = Annotated[str, Meta(max_length=200_000)]
Lines = Annotated[tuple[Annotated[str, Meta(max_length=10_000)], ...], Meta(max_length=200)]
Reason = Annotated[str, Meta(max_length=2000)]
WaitMs = Annotated[int, Meta(ge=0, le=MAX_WAIT_MS)]
Seq = Annotated[int, Meta(ge=0, le=2**53)]
Decision = Literal["allow", "deny", "accept", "decline"]


class Strict(Struct, kw_only=True, forbid_unknown_fields=True):
    pass


class Caller(Strict, kw_only=True):
    """Who is asking, as client.py found it."""

    # False for a person.
    agent: bool = False
    # Over MCP, the folder that the agent runs in.
    folder: PathText | None = None
    inbox: Name = ""
    mail_root: PathText = ""
    # For a Codex caller: these locate the rollout file that has its token counts.
    thread_id: Name = ""
    codex_home: PathText = ""
    # For a worker, the task that it is doing. The hub also works this out from `pid`.
    task: Name = ""
    pid: Annotated[int, Meta(ge=0, le=2**31 - 1)] = 0


class Brief(Strict, kw_only=True):
    objective: Annotated[Text, Meta(description="What to achieve. The worker knows nothing else")]
    workspace: Annotated[PathText, Meta(description="Absolute. Your own folder by default")] = ""
    task_id: Annotated[TaskId, Meta(description="Name it, and a retry is harmless")] | None = None
    worker: Annotated[Name, Meta(description="From task_ls. The first by default")] = ""
    context: Annotated[Text, Meta(description="Background that the worker needs")] = ""
    requirements: Lines = ()
    acceptance_criteria: Lines = ()
    test_commands: Lines = ()
    allowed_paths: Annotated[Lines, Meta(description="Files, folders or globs it may change")] = ()
    forbidden_paths: Lines = ()
    worktree: Annotated[bool, Meta(description="Work in a new git worktree of HEAD")] = False
    worktree_path: Annotated[PathText, Meta(description="Or in this existing one")] = ""
    model: Annotated[Name, Meta(description="An id from task_models")] = ""
    reasoning_level: Name = ""
    timeout_ms: Annotated[int, Meta(ge=1000, le=14_400_000)] | None = None
    require_report: Annotated[bool, Meta(description="Fail if it gives no JSON report")] = False
    after: Annotated[Name, Meta(description="An agent or task that must succeed first")] = ""
    at: Annotated[str, Meta(max_length=40, description="An ISO time to wait for")] = ""


class Feedback(Strict, kw_only=True):
    feedback: Annotated[Text, Meta(description="What to fix or do next")] = ""
    additional_requirements: Lines = ()
    operation_id: Annotated[
        str, Meta(max_length=128, description="Name this call, and a retry is harmless")
    ] = ""


class TaskReply(Strict, kw_only=True):
    request_id: Annotated[str, Meta(max_length=512)]
    decision: Annotated[
        Decision, Meta(description="allow or deny a permission; accept or decline a question")
    ]
    answers: Annotated[
        dict[str, Text], Meta(max_length=100, description="By each question's full text")
    ] = field(default_factory=dict)
    reason: Reason = ""


class Paging(Strict, kw_only=True):
    after_seq: Annotated[Seq, Meta(description="The last page's next_seq")] = 0
    limit: Annotated[int, Meta(ge=1, le=200)] = 100
    wait_ms: Annotated[WaitMs, Meta(description="How long to wait for a new event")] = 0


class PageQuery(Paging, kw_only=True):
    # The `summary` view joins consecutive text events into one.
    view: Literal["raw", "summary"] = "raw"
    # `attention` waits for a request or the attempt's end, instead of for any event.
    wait_for: Literal["event", "attention"] = "event"
    max_bytes: Annotated[int, Meta(ge=1, le=2**25)] | None = None
