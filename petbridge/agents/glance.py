"""A summary of each agent's work since a given time, from its Turns or a task's attempts."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from petbridge.agents.directory import Directory
from petbridge.core.agents import Changes
from petbridge.core.times import epoch
from petbridge.core.turns import Stage, Turn
from petbridge.tasks.scheduler import HELD
from petbridge.tasks.service import Tasks
from petbridge.tasks.states import TaskStatus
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
    # The total changes of the turns that are not undone, and how many turns with such changes are
    # not reviewed.
    changes: Changes
    to_review: int


def glance(
    deliveries: Deliveries, directory: Directory, tasks: Tasks, since: float
) -> list[Glance]:
    """Agents with a failed turn or a held prompt come first."""
    by_agent: defaultdict[str, list[Turn]] = defaultdict(list)
    for turn in (
        *deliveries.queue.prompts(),
        *reversed(deliveries.queue.table.since(since, _MAX_TURNS)),
    ):
        if turn.agent in by_agent or len(by_agent) < MAX_AGENTS:
            by_agent[turn.agent].append(turn)
    found = [_of(turns, deliveries, directory) for turns in by_agent.values()]
    found += _of_tasks(tasks, since)
    return sorted(found, key=lambda each: not (each.failed or each.held))


def _of_tasks(tasks: Tasks, since: float) -> Iterator[Glance]:
    store, obstacles = tasks.journal.store, tasks.scheduler.obstacles()
    for task in store.newest(MAX_AGENTS):
        attempts = [a for a in store.attempts(task.id) if epoch(a.updated_at) >= since]
        if attempts or task.id in obstacles:
            changes = next((a.tally for a in reversed(attempts) if a.tally), Changes())
            obstacle = obstacles.get(task.id) or ""
            yield Glance(
                id=task.id,
                name=task.id,
                done=sum(attempt.has_succeeded for attempt in attempts),
                failed=sum(attempt.status is TaskStatus.FAILED for attempt in attempts),
                held=int(bool(obstacle)),
                held_because=_because(obstacle),
                changes=changes,
                to_review=int(bool(changes.files) and not attempts[-1].merged_at),
            )


def _because(obstacle: str) -> str:
    """A hold's cause is a whole clause already. Any other obstacle is a thing to wait for."""
    return obstacle.partition(HELD)[2] or (obstacle and f"it waits for {obstacle}")


def _of(turns: list[Turn], deliveries: Deliveries, directory: Directory) -> Glance:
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
        held_because=deliveries.why_held(waiting[0]).cause if waiting else "",
        changes=Changes(
            *(sum(getattr(c, name) for c in changes) for name in Changes.__struct_fields__)
        ),
        to_review=sum(turn.number > reviewed for turn in changing),
    )
