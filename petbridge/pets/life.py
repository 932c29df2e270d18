"""The life engine: from what agents are doing to what the pet does. No I/O; time is passed in."""

import math
import random
import re
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from ding.text import shorten, visible
from petbridge.core.agents import Agent, State, by_need
from petbridge.core.keys import project_of
from petbridge.core.notifications import Notification, agent_of, outdates
from petbridge.core.statuses import STATE_OF_STATUS
from petbridge.core.times import epoch

MAX_TITLE = 40
MAX_TEXT = 90
# How long the speech bubble about an agent's work stays up.
REMARK_SECONDS = 6.0
# An idle pet plays one short animation (a "moment") in each period of this many seconds.
MOMENT_PERIOD = 240
MOMENT_SECONDS = 2.0

Motion = tuple[str, ...]

_MOTIONS: dict[State, Motion] = {
    State.WAITING: ("waiting",),
    State.ERROR: ("failed",),
    State.DONE: ("jumping", "jumping", "idle"),
    State.WORKING: ("running",),
    State.IDLE: ("idle",),
}
# The first pattern that matches the agent's tool or message picks the animation.
_WORK: Sequence[tuple[str, Motion]] = (
    (r"\b(bash|shell|exec|test|build|edit|writ|patch)", ("running",)),
    (r"\b(read|search|grep|glob|find|list|scan|review)", ("review",)),
    (r"\b(web|fetch|download|install|deploy)", ("running_right", "running_left")),
)
_MOMENTS: Sequence[Motion] = (("waving",), ("review",), ("running_left", "running_right"))
_URGENCY = {"needs-attention": 2, "error": 1}


class Bubble(Struct, frozen=True):
    title: str
    text: str


class Act(Struct, frozen=True):
    state: State
    motion: Motion
    bubble: Bubble | None = None
    # The id of the notification that a click acknowledges.
    notification: str | None = None
    # How many more unread notifications are waiting to be shown.
    more: int = 0
    # The time at which this act expires, even if no agent or notification changes.
    until: float = math.inf


def act(agents: Mapping[str, Agent], unread: Iterable[Notification], now: float) -> Act:
    """Decide what the pet does. `unread` is oldest first. A result is shown until it is read."""
    active = by_need(a for a in agents.values() if a.state in (State.WAITING, State.WORKING))
    if news := [notification for notification in unread if not _overtaken(notification, agents)]:
        told = _tell(max(reversed(news), key=lambda n: _URGENCY.get(n.status, 0)), len(news) - 1)
        # The pet does not celebrate while another agent is blocked.
        if not (told.state is State.DONE and active and active[0].state is State.WAITING):
            return told
    if not active:
        return _rest(now)
    if active[0].state is State.WAITING:
        return Act(State.WAITING, _MOTIONS[State.WAITING])
    return _work(active[0], now)


def _overtaken(notification: Notification, agents: Mapping[str, Agent]) -> bool:
    """Whether a posted event's notification is stale, because its agent has changed state.

    Such a notification stays unread, but the pet stops showing it.
    """
    poster = agents.get(agent_of(notification))
    told = STATE_OF_STATUS.get(notification.status.lower())
    if poster is None or told is None or notification.agent or notification.remote:
        return False
    return poster.state is not told and outdates(poster.state, notification)


def _tell(notification: Notification, more: int) -> Act:
    state = STATE_OF_STATUS.get(notification.status.lower(), State.IDLE)
    who = project_of(notification.workspace) or notification.source
    bubble = _bubble(who, notification.message or notification.title)
    return Act(state, _MOTIONS[state], bubble, notification.id, more)


def _work(agent: Agent, now: float) -> Act:
    doing = f"{agent.tool} {agent.message}".lower().replace("_", " ")
    kinds = (motion for words, motion in _WORK if re.search(words, doing))
    motion = next(kinds, _MOTIONS[State.WORKING])
    said_at = epoch((agent.message and agent.seen) or agent.since)
    if not said_at <= now < said_at + REMARK_SECONDS:
        return Act(State.WORKING, motion)
    bubble = _bubble(agent.name, agent.message or "Working")
    return Act(State.WORKING, motion, bubble, until=said_at + REMARK_SECONDS)


def _rest(now: float) -> Act:
    period = int(now // MOMENT_PERIOD)
    start, motion = _moment(period)
    if now >= start + MOMENT_SECONDS:
        start, motion = _moment(period + 1)
    if now < start:
        return Act(State.IDLE, _MOTIONS[State.IDLE], until=start)
    return Act(State.IDLE, motion, until=start + MOMENT_SECONDS)


def _moment(period: int) -> tuple[float, Motion]:
    """Returns an idle animation's start and motion. Seeded by `period`, so renderers agree."""
    dice = random.Random(period)
    start = period * MOMENT_PERIOD + dice.uniform(0, MOMENT_PERIOD - MOMENT_SECONDS)
    return start, dice.choice(_MOMENTS)


def _bubble(title: str, text: str) -> Bubble:
    return Bubble(visible(shorten(title, MAX_TITLE)), visible(shorten(text, MAX_TEXT)))
