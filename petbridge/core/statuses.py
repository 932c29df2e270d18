"""Converts between an event's free-form status and an agent's state."""

from collections.abc import Iterable

from petbridge.core.agents import Agent, State
from petbridge.core.events import Event, task_of
from petbridge.core.ids import new_id
from petbridge.core.keys import REMOTE, key_of_posted, project_of
from petbridge.core.times import iso

# An agent with no process to watch leaves the listings after this much silence.
SILENCE = 86400.0

_STATUSES = {
    State.WORKING: ("working", "thinking", "started", "running", "progress", "near-complete"),
    State.DONE: ("completed", "complete", "done", "success", "succeeded", "finished"),
    State.WAITING: ("needs-attention", "waiting", "waiting-user", "waiting_user"),
    State.ERROR: ("error", "failed", "fail", "blocked"),
    State.IDLE: ("idle", "clear", "ack", "dismissed"),
}
STATE_OF_STATUS = {status: state for state, names in _STATUSES.items() for status in names}
STATUS_OF_STATE = {state: names[0] for state, names in _STATUSES.items()}

_PHRASES = {
    State.WORKING: "is working",
    State.DONE: "finished",
    State.WAITING: "needs you",
    State.ERROR: "stopped with an error",
    State.IDLE: "is idle",
}


def latest_status(current: Event | None, agents: Iterable[Agent]) -> str:
    """The last event's status, unless an agent of another hub has moved since."""
    moves = [(current.time, current.status)] if current else []
    for agent in agents:
        if agent.key.startswith(REMOTE) and agent.state in STATUS_OF_STATE:
            moves.append((agent.since, STATUS_OF_STATE[agent.state]))
    return max(moves)[1] if moves else "idle"


def posted_key(event: Event) -> str:
    return key_of_posted(event.source, event.session_id or task_of(event))


def posted_agent(event: Event, now: float) -> Agent | None:
    """The agent that a posted event describes, if its status names a state."""
    state = STATE_OF_STATUS.get(event.status.lower())
    if state is None:
        return None
    return Agent(
        key=posted_key(event),
        name=event.task or project_of(event.workspace) or event.source,
        source=event.source,
        session_id=event.session_id,
        workspace=event.workspace,
        # A conversation that has just opened is not at work, whatever its status says.
        state=State.IDLE if event.type == "SessionStart" else state,
        message=event.message,
        tool=event.tool,
        seen=iso(now),
        expires=iso(now + SILENCE),
    )


def event_about(agent: Agent, cause: str, status: str, now: float) -> Event:
    """Returns the feed event for what a witness or a task reported about `agent`."""
    return Event(
        id=new_id(now),
        time=iso(now),
        source=agent.source,
        type=cause,
        status=status or STATUS_OF_STATE[agent.state],
        message=agent.message or f"{agent.name} {_PHRASES[agent.state]}",
        task=agent.session or "",
        workspace=agent.workspace,
        session_id=agent.session_id,
        tool=agent.tool,
    )
