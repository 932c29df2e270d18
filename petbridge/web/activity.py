"""Each agent's title and latest action, read from its vendor's files when the operator asks."""

from typing import NamedTuple

import trio
from msgspec import Struct

from petbridge.agents.run import Run
from petbridge.agents.runs import Runs
from petbridge.connectors.records import size_of
from petbridge.core.times import iso
from petbridge.witness.roster import Roster

# Seconds that a caller waits for files to be read. It then gets what is known so far.
PATIENCE = 1.0
# A vendor may write a transcript record this many seconds after the hook that reports it.
WRITE_LAG = 5.0


class LatestAction(Struct, frozen=True):
    tool: str
    detail: str
    # None where the vendor gives no time.
    at: str | None
    running: bool


class Activity(Struct, frozen=True):
    title: str = ""
    action: LatestAction | None = None


class _Reading(NamedTuple):
    conversation: str
    # The transcript's size and when the agent was last seen. The reading is valid while these are
    # unchanged. None forces a new reading.
    stamp: tuple[int, float] | None
    activity: Activity


class Activities:
    """Caches each reading, in memory only, so that an unchanged agent costs one `stat`."""

    def __init__(self, roster: Roster, runs: Runs) -> None:
        self._roster, self._runs = roster, runs
        self._readings: dict[str, _Reading] = {}
        self._one_at_a_time = trio.CapacityLimiter(1)

    async def read(self) -> dict[str, Activity]:
        """Returns the activities by agent key, omitting agents with no conversation here."""
        records = sorted(self._roster.records.values(), key=lambda record: -record.seen)
        found = ((self._runs.of(record), record) for record in records)
        wanted = {r.key: (run, r.seen) for run, r in found if run and run.conversation}
        # After a timeout the thread keeps reading, and the next caller gets its results.
        with trio.move_on_after(PATIENCE):
            await trio.to_thread.run_sync(
                self._refresh,
                wanted,
                self._roster.now(),
                limiter=self._one_at_a_time,
                abandon_on_cancel=True,
            )
        readings = ((key, run, self._readings.get(key)) for key, (run, _) in wanted.items())
        return {
            key: reading.activity
            for key, run, reading in readings
            if reading and reading.conversation == run.conversation
        }

    def _refresh(self, wanted: dict[str, tuple[Run, float]], now: float) -> None:
        """`wanted` has each agent's run, and when it was last heard of."""
        for key in self._readings.keys() - wanted.keys():
            del self._readings[key]
        for key, (run, seen) in wanted.items():
            size = size_of(run.transcript)
            # With no transcript file to measure, trust a reading only once WRITE_LAG has passed.
            stamp = (size, seen) if size or now - seen > WRITE_LAG else None
            known = self._readings.get(key)
            if not (stamp and known and known[:2] == (run.conversation, stamp)):
                self._readings[key] = _Reading(run.conversation, stamp, _read(run))


def _read(run: Run) -> Activity:
    if (history := run.history()) is None:
        return Activity()
    if (action := history.action()) is None:
        return Activity(history.title())
    at = iso(action.at) if action.at else None
    return Activity(history.title(), LatestAction(action.tool, action.detail, at, action.running))
