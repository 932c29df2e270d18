"""Timed work: raising deferred notifications, expiring agents and pruning the history."""

import math

import trio

from petbridge.core.agents import WITNESSED, Agent
from petbridge.core.events import Event
from petbridge.core.notifications import WAIT_GRACE, deferral_key
from petbridge.core.times import epoch, iso
from petbridge.core.updates import Update
from petbridge.flow.context import Context
from petbridge.store.database import transaction

# Events pruned in one transaction: a few milliseconds' work.
PRUNE_STEP = 500
PRUNE_INTERVAL = 3600.0
# Other hubs' notifications have no event here, so they are pruned by age in sequence numbers.
MIN_CLEARED_AGE = 1_000_000
# Trio's clock stops while a laptop sleeps, so a long wait rechecks the wall clock this often.
LONGEST_SLEEP = 300.0


async def raise_deferred(context: Context) -> None:
    """Raise the notification of each agent that is still waiting after the grace."""
    intake = context.intake
    due: dict[str, float] = {}
    while True:
        changed = intake.deferred_changed.next()
        now = trio.current_time()
        due = {n.id: due.get(n.id, now + WAIT_GRACE) for n in intake.deferred.values()}
        if ripe := [waiting for waiting in intake.deferred.values() if due[waiting.id] <= now]:
            with intake.change() as change:
                for waiting in ripe:
                    change.notify(waiting)
                    change.deferred[deferral_key(waiting)] = None
            continue
        with trio.move_on_at(min(due.values(), default=math.inf)):
            await changed.wait()


async def expire_agents(context: Context) -> None:
    """Unlists each agent at its `expires`. The witness service expires its own agents."""
    agents, intake = context.board.agents, context.intake
    while True:
        now = iso(intake.clock())
        if expired := [key for key, a in agents.items() if (end := _end(a)) and end <= now]:
            with intake.change() as change:
                for key in expired:
                    change.remove(key)
        soonest = min(filter(None, map(_end, agents.values())), default=None)
        wait = epoch(soonest) - intake.clock() if soonest else math.inf
        sleep = trio.move_on_after(min(max(wait, 0) + 0.001, LONGEST_SLEEP))

        def wake_for_sooner(
            update: Update, soonest: str | None = soonest, sleep: trio.CancelScope = sleep
        ) -> None:
            for agent in update.agents.values():
                if agent and (end := _end(agent)) and (soonest is None or end < soonest):
                    sleep.cancel()

        with intake.listening(wake_for_sooner), sleep:
            await trio.sleep_forever()


def _end(agent: Agent) -> str | None:
    return None if agent.key.startswith(WITNESSED) else agent.expires


async def prune_history(context: Context) -> None:
    """Keeps the history within `[bridge] history` and `max_history`."""
    history, bridge = context.board.history, context.settings.bridge
    stored = history.event_count()
    # Keep cleared notifications longer than any event, so that a stream resumes without a gap.
    cleared_age = max(MIN_CLEARED_AGE, 10 * bridge.max_history)
    full = trio.Event()

    def count(update: Update) -> None:
        nonlocal stored
        stored += sum(isinstance(item, Event) for _, item in update.feed)
        if stored >= bridge.max_history + PRUNE_STEP:
            full.set()

    with context.intake.listening(count):
        while True:
            full = trio.Event()
            before = context.intake.clock() - bridge.history
            # Each step prunes at least the excess, or a flood of events would outrun it.
            excess = stored - bridge.max_history
            step = min(max(excess, PRUNE_STEP), 20 * PRUNE_STEP)
            with transaction(context.db):
                gone = history.prune(excess, before, step)
                history.prune_cleared(cleared_age)
            stored -= gone
            with trio.move_on_after(0 if gone == step else PRUNE_INTERVAL):
                await full.wait()
