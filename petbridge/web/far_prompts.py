"""The forwarded routes that must outlast a lost link: giving a prompt, and waiting."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import trio

from ding.errors import UserError
from petbridge.agents.outcomes import Outcome, Result
from petbridge.agents.prompt_options import CHECK_RUNS
from petbridge.core.access import Refusal, refused
from petbridge.core.ids import new_id
from petbridge.core.names import called
from petbridge.core.times import iso, moment_of
from petbridge.core.turns import Origin, Stage, Turn
from petbridge.peers.ssh.link import Link
from petbridge.peers.ssh.names import address
from petbridge.turns.rules import checked_prompt
from petbridge.turns.service import check_prompt_id
from petbridge.web.prompts import (
    NewPrompt,
    OnePrompt,
    Prompts,
    ShownPrompt,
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
        named = called(name, link.mirror.agents())
        self._agent = named[0] if len(named) == 1 else None
        self._name = self._agent.name if self._agent else name
        self._address = address(self._name, link.name)

    async def prompt(self, body: NewPrompt) -> OnePrompt:
        require_a_person(body.caller_variables)
        link, prompts, agent = self._link, self._prompts, self._agent
        if not (agent or link.is_up):
            raise link.unreachable()
        turn = Turn(
            id=check_prompt_id(body.id) or new_id(self._now),
            host=link.name,
            agent=agent.id if agent else "",
            conversation=agent.session_id if agent else "",
            name=self._name,
            origin=Origin.PROMPT,
            at=self._now,
            after=body.after.removesuffix(f"@{link.name}"),
            not_before=moment_of(body.at, self._now),
            checks_left=CHECK_RUNS if body.check else 0,
        )
        with prompts.attending(turn.id):
            await prompts.add(turn, checked_prompt(body.text), body.files)
            with trio.move_on_after(ACCEPT_SECONDS if link.is_up else 0):
                await self._until(lambda: _is_answered(prompts.get(turn.id)))
            if (kept := prompts.get(turn.id)) and kept.cause:
                prompts.erase(kept)
                raise prompts.attended.get(turn.id) or refused(kept.cause)
        return OnePrompt(self._shown(turn))

    async def waiting(self) -> Prompts:
        try:
            there = (await self._forward()).prompts
        except Refusal:
            if not self._prompts.of(self._name):
                raise
            there = []
        here = []
        for each in map(self._shown, self._prompts.of(self._name)):
            here.append(each)
            each.text = ""
            with suppress(OSError):  # The far hub has just taken the prompt.
                each.text = await self._prompts.queue.text(each.id)
        return Prompts(list({each.id: each for each in [*there, *here]}.values()))

    async def withdraw(self, id: str) -> OnePrompt:
        if (turn := self._prompts.get(id.strip().lower())) is None:
            forwarded: OnePrompt = await self._forward()
            return forwarded
        if turn.stage is Stage.SENT:
            raise UserError(
                f"It may have reached {self._link.name} already. Try again once the link is up."
            )
        self._prompts.withdraw(turn)
        return OnePrompt(self._shown(turn))

    async def outcome(self, query: WaitQuery, id: str = "") -> Result:
        """The outcome of prompt `id`, or else of the agent. `pending` while the link is down."""
        link, prompts, agent, id = self._link, self._prompts, self._agent, id.strip().lower()

        def kept_here() -> Turn | None:
            if id:
                return prompts.get(id)
            # An earlier agent of the same name may have left prompts.
            own = (t for t in prompts.of(self._name) if not agent or t.agent in ("", agent.id))
            return next((turn for turn in own if not turn.cause), None)

        def is_known() -> bool:
            if turn := kept_here():
                return turn.stage is Stage.WITHDRAWN or (link.is_up and self._is_held(turn))
            return link.is_up

        began = trio.current_time()
        with trio.move_on_after(query.wait):
            await self._until(is_known)
        query.wait = max(0, query.wait - (trio.current_time() - began))
        if (turn := kept_here()) and turn.stage is Stage.WITHDRAWN:
            return self._result("withdrawn", "The prompt was withdrawn.")
        if turn and self._is_held(turn):
            shown = self._shown(turn)
            return self._result("error", f"The prompt cannot go: {shown.held}. {shown.fix}")
        if not turn:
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

    def _is_held(self, turn: Turn) -> bool:
        return turn.stage is Stage.QUEUED and bool(self._prompts.why_held(turn))

    def _result(self, outcome: Outcome, message: str) -> Result:
        return Result(name=self._address, outcome=outcome, message=message)

    def _shown(self, given: Turn) -> ShownPrompt:
        link, shown = self._link, ShownPrompt(given.id, self._address, iso(given.at), "waiting")
        if (turn := self._prompts.get(given.id)) is None:
            return shown
        if turn.stage is Stage.WITHDRAWN:
            shown.stage = "withdrawn"
        elif self._is_held(turn):
            shown.held = self._prompts.why_held(turn)
            shown.fix = f"`petbridge prompt {self._address} --withdraw {turn.id}` erases it."
        else:
            shown.held = f"{link.name} {'has not answered yet' if link.is_up else 'is unreachable'}"
            shown.fix = "It goes once that host answers."
        return shown


def _is_answered(kept: Turn | None) -> bool:
    """Whether the far hub has taken the prompt or refused it, or it is withdrawn."""
    return kept is None or bool(kept.cause) or kept.stage is Stage.WITHDRAWN


# By route, the methods that stand in for plain forwarding.
OWN_HANDLING: dict[str, Callable[..., Awaitable[Any]]] = {
    "POST /agents/<name>/prompts": FarAgent.prompt,
    "GET /agents/<name>/prompts": FarAgent.waiting,
    "GET /agents/<name>/prompts/<id>": FarAgent.outcome,
    "POST /agents/<name>/prompts/<id>/withdraw": FarAgent.withdraw,
    "GET /agents/<name>/wait": FarAgent.outcome,
}
