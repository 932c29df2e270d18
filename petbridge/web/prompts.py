"""Routes for giving an agent a prompt, and for waiting on it."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType

from ding.text import shorten
from petbridge.agents.outcomes import Result
from petbridge.agents.service import Agents
from petbridge.connectors.environment import agent_marks
from petbridge.core.access import Refusal, Scope
from petbridge.core.times import iso
from petbridge.delivery.queue import OPEN, Entry, Stage
from petbridge.delivery.rules import MAX_PROMPT_BYTES
from petbridge.web.routes import Ok, Routes

# JSON can spell a byte as six, and an environment may come too.
MAX_BODY = 8 * MAX_PROMPT_BYTES


class NewPrompt(Struct, rename="camel"):
    text: str
    # With an id of the caller's, a retry counts once.
    id: str = ""
    # The names of the caller's environment variables, which show whether it is an agent.
    caller_variables: list[str] = []


class ShownPrompt(Struct):
    id: str
    name: str
    at: str
    stage: Stage
    # Why it has not gone, and what a person can do about that.
    held: str = ""
    fix: str = ""
    text: str | UnsetType = UNSET


class OnePrompt(Ok):
    prompt: ShownPrompt


class Prompts(Ok):
    prompts: list[ShownPrompt]


class Patience(Struct):
    # Seconds to wait while the outcome is `pending`.
    wait: Annotated[float, Meta(ge=0, le=60)] = 0


def require_a_person(variables: Iterable[str]) -> None:
    """Checked here, since a command would have to load every connector to know their marks."""
    marks = agent_marks()
    if mark := next((name for name in variables if name in marks), None):
        message = (
            f"{mark} is set, so an agent is running this, and a prompt speaks for the user. "
            "Agents use `petbridge msg send` or `petbridge task`. Nothing was sent."
        )
        raise Refusal(403, "inside_agent", message)


def routes(agents: Agents) -> Routes:
    routes, deliveries, directory = Routes(), agents.deliveries, agents.directory

    def shown(entry: Entry) -> ShownPrompt:
        prompt = ShownPrompt(entry.id, entry.name, iso(entry.at), entry.stage)
        if entry.stage in OPEN:
            why = deliveries.why_held(entry)
            prompt.held, prompt.fix = why.cause, why.fix
        return prompt

    def name_of(name: str) -> str:
        """A prompt may outlast all that is remembered of its agent."""
        return name if deliveries.has_prompts(name) else directory.find(name).name

    def entry_of(name: str, id: str) -> Entry:
        entry = deliveries.queue.find(id.strip().lower())
        if entry and entry.is_prompt and (entry.name == name or entry.name == name_of(name)):
            return entry
        raise Refusal(404, "not_found", f"{name} has no prompt with the id {shorten(id, 64)!r}.")

    @routes.post("/agents/<name>/prompts", Scope.OPERATOR, max_body=MAX_BODY)
    async def prompt(name: str, body: NewPrompt) -> OnePrompt:
        """Queue a turn. It is on disk before the reply."""
        require_a_person(body.caller_variables)
        if body.id and deliveries.queue.find(body.id):
            return OnePrompt(shown(entry_of(name, body.id)))
        key = directory.running(name).key
        return OnePrompt(shown(await deliveries.prompt(key, body.text, body.id)))

    @routes.get("/agents/<name>/prompts", Scope.OPERATOR)
    async def waiting(name: str) -> Prompts:
        """The prompts that it has not been given yet, oldest first."""
        prompts = []
        for each in map(shown, deliveries.prompts(name_of(name))):
            with suppress(OSError):  # It has just been delivered.
                each.text = await deliveries.queue.text(each.id)
                prompts.append(each)
        return Prompts(prompts)

    @routes.get("/agents/<name>/prompts/<id>", Scope.OPERATOR)
    async def reply(name: str, id: str, query: Patience) -> Result:
        """What became of a prompt, with the reply of its own turn."""
        return await agents.outcomes.of_prompt(entry_of(name, id), query.wait)

    @routes.post("/agents/<name>/prompts/<id>/withdraw", Scope.OPERATOR)
    async def withdraw(name: str, id: str) -> OnePrompt:
        """Erase a prompt that still waits."""
        return OnePrompt(shown(deliveries.withdraw(entry_of(name, id).id)))

    @routes.get("/agents/<name>/wait", Scope.OPERATOR)
    async def wait(name: str, query: Patience) -> Result:
        """How an agent came to rest: `pending` while it works or has a prompt queued."""
        return await agents.outcomes.of_agent(directory.find(name), query.wait)

    return routes
