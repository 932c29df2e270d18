"""Routes for giving an agent a prompt, and for waiting on it."""

import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from ding.errors import UserError
from ding.text import shorten
from petbridge.agents.outcomes import Result
from petbridge.agents.prompt_options import PromptOptions
from petbridge.agents.service import Agents
from petbridge.connectors.environment import agent_marks
from petbridge.core.access import Refusal, Scope
from petbridge.core.ids import new_id
from petbridge.core.times import iso
from petbridge.core.turns import UNDELIVERED, Stage, Turn
from petbridge.tasks.inputs import Caller, Feedback
from petbridge.turns.attachments import MAX_BYTES, Attachment
from petbridge.turns.rules import MAX_PROMPT_BYTES, checked_prompt
from petbridge.web.routes import Ok, Routes

# JSON escaping can turn one byte into six, and the body may also hold an environment.
MAX_BODY = 16 * MAX_PROMPT_BYTES
MAX_BODY_WITH_FILES = MAX_BODY + MAX_BYTES * 4 // 3


# Any later stage is `delivered`.
_STAGES: dict[Stage, "ShownStage"] = {
    Stage.QUEUED: "waiting",
    Stage.SENT: "sent",
    Stage.WITHDRAWN: "withdrawn",
}
ShownStage = Literal["waiting", "sent", "delivered", "withdrawn"]


class NewPrompt(PromptOptions, kw_only=True):
    text: str
    # Attachments, each with its `data` in base64.
    files: tuple[Attachment, ...] = ()
    # An id chosen by the caller, so that a retry does not queue the prompt twice.
    id: str = ""
    # The names of the caller's environment variables, which show whether it is an agent.
    caller_variables: tuple[str, ...] = ()


class ShownPrompt(Struct, rename="camel"):
    id: str
    name: str
    at: str
    stage: ShownStage
    # Why the prompt has not been delivered, and what a person can do about that.
    held: str = ""
    fix: str = ""
    text: str | UnsetType = UNSET
    # True if more than the queue holds it back: a failure, a limit, another agent or a set time.
    is_held: bool = False


class OnePrompt(Ok):
    prompt: ShownPrompt


class Prompts(Ok):
    prompts: list[ShownPrompt]


class Operator(Struct, rename="camel"):
    # The names of the caller's environment variables, which show whether it is an agent.
    caller_variables: tuple[str, ...] = ()


class Released(Ok):
    name: str
    count: int


class WaitQuery(Struct):
    # Seconds to wait while the outcome is `pending`.
    wait: Annotated[float, Meta(ge=0, le=60)] = 0


def require_a_person(variables: Iterable[str]) -> None:
    """Raise Refusal if the caller's environment variables show that it is an agent.

    The hub checks this, since a command would have to load every connector to know the variables.
    """
    marks = agent_marks()
    if mark := next((name for name in variables if name in marks), None):
        message = (
            f"{mark} is set, so an agent is running this, and a prompt speaks for the user. "
            "Agents use `petbridge msg send` or `petbridge task`. Nothing was sent."
        )
        raise Refusal(403, "inside_agent", message)


def routes(agents: Agents) -> Routes:
    routes, deliveries, directory = Routes(), agents.deliveries, agents.directory

    def shown(turn: Turn) -> ShownPrompt:
        stage = _STAGES.get(turn.stage, "delivered")
        prompt = ShownPrompt(turn.id, directory.name_of(turn), iso(turn.at), stage)
        if turn.stage in UNDELIVERED:
            why = deliveries.why_held(turn)
            prompt.held, prompt.fix = why.cause, why.fix
            prompt.is_held = turn.stage is Stage.QUEUED and bool(agents.holds.of(turn))
        return prompt

    def prompts_of(name: str) -> list[Turn]:
        """Match queued prompts by name first, since their agent may be gone from the directory."""
        every = [(directory.name_of(turn), turn) for turn in deliveries.queue.prompts()]
        name = name if name in dict(every) else directory.find(name).name
        return [turn for called, turn in every if called == name]

    def entry_of(name: str, id: str) -> Turn:
        attempt = agents.tasks.journal.store.by_operation(agents.task_called(name) or "", id)
        turn = deliveries.queue.table.get(attempt.turn_id if attempt else id.strip().lower())
        if turn and (attempt or turn.is_prompt) and not turn.host:
            called = (turn.name, directory.name_of(turn))
            if name in called or directory.find(name).name in called:
                return turn
        raise Refusal(404, "not_found", f"{name} has no prompt with the id {shorten(id, 64)!r}.")

    @routes.post("/agents/<name>/prompts", Scope.OPERATOR, max_body=MAX_BODY_WITH_FILES)
    async def prompt(name: str, body: NewPrompt) -> OnePrompt:
        """Queue a turn. It is on disk before the reply."""
        require_a_person(body.caller_variables)
        if task := agents.task_called(name):
            if body.files or body.after or body.at or body.check:
                raise UserError(f"{task} is a task, so its prompt takes text alone.")
            id = body.id or new_id(time.time())
            feedback = Feedback(feedback=checked_prompt(body.text), operation_id=id)
            await agents.tasks.actions.continue_task(task, feedback, Caller())
            return OnePrompt(ShownPrompt(id, task, iso(time.time()), "delivered"))
        if body.id and deliveries.queue.table.get(body.id):
            return OnePrompt(shown(entry_of(name, body.id)))
        record = directory.running(name)
        wishes = await agents.option_resolver.fields(body, record.id, record.workspace)
        return OnePrompt(
            shown(await deliveries.prompt(record.key, body.text, body.id, body.files, **wishes))
        )

    @routes.get("/agents/<name>/prompts", Scope.OPERATOR)
    async def waiting(name: str) -> Prompts:
        """The prompts that an agent has not been given yet, in order of delivery."""
        prompts = []
        for each in map(shown, prompts_of(name)):
            with suppress(OSError):  # The prompt has just been delivered, and its text erased.
                each.text = await deliveries.queue.text(each.id)
                prompts.append(each)
        return Prompts(prompts)

    @routes.post("/agents/<name>/release", Scope.OPERATOR)
    async def release(name: str, body: Operator) -> Released:
        """Release the prompts that are held after a failure, and retry a usage limit now."""
        require_a_person(body.caller_variables)
        named = directory.find(name)
        return Released(named.name, agents.holds.release(named.id) if named.id else 0)

    @routes.get("/agents/<name>/prompts/<id>", Scope.OPERATOR)
    async def reply(name: str, id: str, query: WaitQuery) -> Result:
        """What became of a prompt, with the reply of its own turn."""
        return await agents.outcomes.of_prompt(entry_of(name, id), query.wait)

    @routes.post("/agents/<name>/prompts/<id>/withdraw", Scope.OPERATOR)
    async def withdraw(name: str, id: str) -> OnePrompt:
        """Erase a prompt that still waits."""
        return OnePrompt(shown(deliveries.withdraw(entry_of(name, id).id)))

    @routes.get("/agents/<name>/wait", Scope.OPERATOR)
    async def wait(name: str, query: WaitQuery) -> Result:
        """An agent's outcome once it stops: `pending` while it works or has a prompt queued."""
        return await agents.outcomes.of_agent(directory.find(name), query.wait)

    return routes
