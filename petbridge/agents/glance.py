"""A summary of each agent's work since a given time, from its Turns."""

from collections import defaultdict
from collections.abc import Callable

from msgspec import Struct

from petbridge.agents.directory import Directory
from petbridge.core.turns import UNDELIVERED, Origin, Stage, Turn
from petbridge.tasks.scheduler import HELD
from petbridge.tasks.service import Tasks
from petbridge.turns.service import Deliveries

# Only this many agents are shown: those with waiting prompts, then the most recently active.
MAX_AGENTS = 50
_MAX_TURNS = 2000


class Glance(Struct, kw_only=True, rename="camel"):
    id: str
    name: str
    done: int
    failed: int
    # How many of the agent's prompts are waiting, and why the first one is.
    held: int
    held_because: str
    # Lines, summed over the turns that are not undone. Files are not summed: a Turn stores only
    # their number, so a file that two turns changed would count twice.
    added: int
    removed: int
    # How many of those turns changed a file, and are not reviewed.
    to_review: int


def glance(
    deliveries: Deliveries, directory: Directory, tasks: Tasks, since: float
) -> list[Glance]:
    """Agents with a failed turn or a held prompt come first."""
    table, obstacles = deliveries.queue.table, tasks.scheduler.obstacles()

    def why_held(turn: Turn) -> str:
        if turn.origin is Origin.TASK:
            return _because(obstacles.get(turn.name) or "")
        return deliveries.why_held(turn).cause

    by_agent: defaultdict[str, list[Turn]] = defaultdict(list)
    waiting = (turn for turn in table.open("", *UNDELIVERED) if turn.origin is not Origin.NOTICE)
    for turn in (*waiting, *reversed(table.since(since, _MAX_TURNS))):
        if turn.agent in by_agent or len(by_agent) < MAX_AGENTS:
            by_agent[turn.agent].append(turn)
    found = [_of(turns, directory, why_held) for turns in by_agent.values()]
    return sorted(found, key=lambda each: not (each.failed or each.held))


def _because(obstacle: str) -> str:
    """A hold's cause is a whole clause already. Any other obstacle is a thing to wait for."""
    return obstacle.partition(HELD)[2] or (obstacle and f"it waits for {obstacle}")


def _of(turns: list[Turn], directory: Directory, why_held: Callable[[Turn], str]) -> Glance:
    waiting = [turn for turn in turns if not turn.number]
    changing = [turn for turn in turns if turn.changes and turn.changes.files and not turn.undone]
    changes = [turn.changes for turn in changing if turn.changes]
    reviewed = max((turn.number for turn in turns if turn.is_reviewed), default=0)
    return Glance(
        id=turns[0].agent,
        name=directory.name_of(turns[0]),
        done=sum(turn.stage is Stage.DONE for turn in turns),
        failed=sum(turn.stage is Stage.ERROR for turn in turns),
        held=len(waiting),
        held_because=why_held(waiting[0]) if waiting else "",
        added=sum(each.added for each in changes),
        removed=sum(each.removed for each in changes),
        to_review=sum(turn.number > reviewed for turn in changing),
    )
