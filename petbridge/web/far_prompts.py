"""The forwarded routes that must outlast a lost link: giving a prompt, and waiting."""

from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
import trio

from ding.errors import UserError
from petbridge.agents.outcomes import Outcome, Result
from petbridge.core.access import Refusal
from petbridge.core.ids import new_id
from petbridge.core.times import iso
from petbridge.peers.ssh.link import Link
from petbridge.peers.ssh.names import address
from petbridge.peers.ssh.prompts import Queued, why_held
from petbridge.turns import attachments
from petbridge.turns.rules import checked_prompt
from petbridge.turns.service import check_prompt_id
from petbridge.web.prompts import (
    NewPrompt,
    OnePrompt,
    Prompts,
    ShownPrompt,
    ShownStage,
    WaitQuery,
    require_a_person,
)

# How long a prompt's caller waits for the far hub to accept or refuse it.
ACCEPT_SECONDS = 3.0


class FarAgent:
    """Handles one call about an agent on a linked host. `forward` sends the call on unchanged."""

    def __init__(
        self, link: Link, name: str, now: float, forward: Callable[[], Awaitable[Any]]
    ) -> None:
        self._link, self._prompts, self._now, self._forward = link, link.prompts, now, forward
        listed = link.mirror.agents()
        named = [agent for agent in listed if agent.name == name]
        named = named or [agent for agent in listed if agent.name.lower() == name.lower()]
        self._agent = named[0] if len(named) == 1 else None
        self._name = self._agent.name if self._agent else name
        self._address = address(self._name, link.name)

    async def prompt(self, body: NewPrompt) -> OnePrompt:
        require_a_person(body.caller_variables)
        link, prompts = self._link, self._prompts
        if not (self._agent or link.is_up):
            raise link.unreachable()
        attachments.check(body.files)
        new = Queued(
            id=check_prompt_id(body.id) or new_id(self._now),
            at=self._now,
            name=self._name,
            conversation=self._agent.session_id if self._agent else "",
            text=checked_prompt(body.text),
            wishes=body.for_host(link.name) | {"files": msgspec.to_builtins(body.files)},
        )
        with prompts.attending(new.id):
            prompt = await prompts.add(new)
            with trio.move_on_after(ACCEPT_SECONDS if link.is_up else 0):
                await self._until(lambda: prompt.id not in prompts.queued or bool(prompt.refusal))
            if prompt.refusal:
                prompts.erase(prompt)
                raise Refusal(prompt.status, "refused", prompt.refusal)
        return OnePrompt(self._shown(prompt))

    async def waiting(self) -> Prompts:
        try:
            there = (await self._forward()).prompts
        except Refusal:
            if not self._prompts.of(self._name):
                raise
            there = []
        here = [self._shown(prompt, with_text=True) for prompt in self._prompts.of(self._name)]
        return Prompts(list({each.id: each for each in [*there, *here]}.values()))

    async def withdraw(self, id: str) -> OnePrompt:
        if (prompt := self._prompts.queued.get(id.strip().lower())) is None:
            forwarded: OnePrompt = await self._forward()
            return forwarded
        if prompt.tried:
            raise UserError(
                f"It may have reached {self._link.name} already. Try again once the link is up."
            )
        self._prompts.withdraw(prompt)
        return OnePrompt(self._shown(prompt))

    async def outcome(self, query: WaitQuery, id: str = "") -> Result:
        """The outcome of prompt `id`, or else of the agent. `pending` while the link is down."""
        link, prompts, id = self._link, self._prompts, id.strip().lower()

        def queued() -> Queued | None:
            own = (p for p in prompts.of(self._name) if not p.refusal)
            return prompts.queued.get(id) if id else next(own, None)

        def is_known() -> bool:
            prompt = queued()
            return id in prompts.withdrawn or (link.is_up and (not prompt or self._is_held(prompt)))

        began = trio.current_time()
        with trio.move_on_after(query.wait):
            await self._until(is_known)
        query.wait = max(0, query.wait - (trio.current_time() - began))
        if id in prompts.withdrawn:
            return self._result("withdrawn", "The prompt was withdrawn.")
        if (prompt := queued()) and self._is_held(prompt):
            shown = self._shown(prompt)
            return self._result("error", f"The prompt cannot go: {shown.held}. {shown.fix}")
        if not prompt:
            try:
                forwarded: Result = await self._forward()
                return forwarded
            except Refusal as refusal:
                if refusal.error not in ("unreachable", "link"):
                    raise
        return self._result("pending", "" if link.is_up else link.unreachable().message)

    async def _until(self, condition: Callable[[], bool]) -> None:
        async for _ in self._link.changed:
            if condition():
                return

    def _is_held(self, prompt: Queued) -> bool:
        return not prompt.tried and bool(why_held(prompt, self._link.mirror.agents()))

    def _result(self, outcome: Outcome, message: str) -> Result:
        return Result(name=self._address, outcome=outcome, message=message)

    def _shown(self, prompt: Queued, *, with_text: bool = False) -> ShownPrompt:
        link = self._link
        stage: ShownStage = "withdrawn" if prompt.id in self._prompts.withdrawn else "waiting"
        shown = ShownPrompt(prompt.id, self._address, iso(prompt.at), stage)
        if with_text:
            shown.text = prompt.text
        if prompt.id not in self._prompts.queued:
            return shown
        if self._is_held(prompt):
            shown.held = why_held(prompt, link.mirror.agents())
            shown.fix = f"`petbridge prompt {self._address} --withdraw {prompt.id}` erases it."
        else:
            shown.held = f"{link.name} {'has not answered yet' if link.is_up else 'is unreachable'}"
            shown.fix = "It goes once that host answers."
        return shown


# By route, the methods that stand in for plain forwarding.
OWN_HANDLING: dict[str, Callable[..., Awaitable[Any]]] = {
    "POST /agents/<name>/prompts": FarAgent.prompt,
    "GET /agents/<name>/prompts": FarAgent.waiting,
    "GET /agents/<name>/prompts/<id>": FarAgent.outcome,
    "POST /agents/<name>/prompts/<id>/withdraw": FarAgent.withdraw,
    "GET /agents/<name>/wait": FarAgent.outcome,
}
