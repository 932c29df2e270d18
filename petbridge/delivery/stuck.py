"""Telling a person, once, of a delivery that has waited too long on an agent at rest."""

import hashlib
import math
from typing import NamedTuple

import trio
from msgspec.structs import replace

from petbridge.connectors.channel import Refused
from petbridge.core.agents import Agent
from petbridge.core.ids import new_id
from petbridge.core.notifications import notification_for
from petbridge.core.statuses import event_about
from petbridge.flow.context import Context

STUCK_SECONDS = 120.0
_PREFIX = "stuck-"


class Wait(NamedTuple):
    # A message's file name, or a prompt's id.
    id: str
    is_prompt: bool
    why: Refused


class Stuck:
    """One for each agent."""

    def __init__(self, context: Context) -> None:
        self._context = context
        # By event id: since when each has waited, or None once a person has been told.
        self._since: dict[str, float | None] = {}

    def review(self, agent: Agent, waits: list[Wait], *, at_rest: bool) -> float:
        """`waits` are all that are held now. Gives the time at which to review again."""
        now = trio.current_time()
        by_event = {_event_id(agent, wait): wait for wait in waits}
        self._since = {id: self._since.get(id, now) for id in by_event if at_rest}
        for id, since in self._since.items():
            if since is not None and now >= since + STUCK_SECONDS:
                self._tell(agent, id, by_event[id])
                self._since[id] = None
        for told in self._context.board.unread_of(agent.key):
            if told.event_id.startswith(_PREFIX) and told.event_id not in by_event:
                with self._context.intake.change() as change:
                    change.clear(told.id, "withdrawn")
        running = (since for since in self._since.values() if since is not None)
        return min(running, default=math.inf) + STUCK_SECONDS

    def _tell(self, agent: Agent, event_id: str, wait: Wait) -> None:
        # The id is the same after a restart, so the history knows whether this was told before.
        if self._context.board.history.event(event_id):
            return
        what = "A prompt" if wait.is_prompt else "Mail"
        fix = wait.why.fix or f"See `petbridge explain {agent.name}`."
        words = f"{what} for {agent.name} is stuck: {wait.why.cause.removesuffix('.')}. {fix}"
        with self._context.intake.change() as change:
            about = event_about(agent, "DeliveryStuck", "needs-attention", change.now)
            event = replace(about, id=event_id, message=words)
            change.record(event)
            host = self._context.settings.bridge.name
            change.notify(notification_for(event, new_id(change.now), host, agent.key))


def _event_id(agent: Agent, wait: Wait) -> str:
    return _PREFIX + hashlib.sha256(f"{agent.name} {wait.id}".encode()).hexdigest()[:24]
