"""Notifies a person, once, of a delivery that has waited too long for an idle agent."""

import math
from typing import NamedTuple

import trio

from petbridge.connectors.channel import Refused
from petbridge.core.agents import Agent
from petbridge.flow.context import Context
from petbridge.flow.telling import event_id, tell_once

STUCK_SECONDS = 120.0
_TYPE = "DeliveryStuck"


class Wait(NamedTuple):
    # A message's file name, or a prompt's id.
    id: str
    is_prompt: bool
    why: Refused


class Stuck:
    """Tracks how long one agent's deliveries have waited."""

    def __init__(self, context: Context) -> None:
        self._context = context
        # By event id: when each wait began, or None once a person has been notified.
        self._since: dict[str, float | None] = {}

    def review(self, agent: Agent, waits: list[Wait], *, at_rest: bool) -> float:
        """`waits` is every delivery that is held. Returns the time at which to review again."""
        now = trio.current_time()
        by_event = {event_id(_TYPE, agent.name, wait.id): wait for wait in waits}
        self._since = {id: self._since.get(id, now) for id in by_event if at_rest}
        for id, since in self._since.items():
            if since is not None and now >= since + STUCK_SECONDS:
                self._tell(agent, by_event[id])
                self._since[id] = None
        for told in self._context.board.unread_of(agent.key):
            if told.event_id.startswith(_TYPE) and told.event_id not in by_event:
                with self._context.intake.change() as change:
                    change.clear(told.id, "withdrawn")
        running = (since for since in self._since.values() if since is not None)
        return min(running, default=math.inf) + STUCK_SECONDS

    def _tell(self, agent: Agent, wait: Wait) -> None:
        what = "A prompt" if wait.is_prompt else "Mail"
        fix = wait.why.fix or f"See `petbridge explain {agent.name}`."
        words = f"{what} for {agent.name} is stuck: {wait.why.cause.removesuffix('.')}. {fix}"
        tell_once(self._context, agent, _TYPE, words, agent.name, wait.id)
