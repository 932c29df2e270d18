"""What a transcript makes of a turn whose witnesses left its outcome open."""

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from petbridge.core.agents import State
from petbridge.core.turns import Origin, Stage, Turn
from petbridge.core.witnesses import Case
from petbridge.turns import endings
from petbridge.turns.queue import Queue
from petbridge.witness.record import AgentRecord
from petbridge.witness.roster import Roster
from tests.support.small_claude import append, turn_rows


@pytest.mark.parametrize(
    ("state", "outcome"), [(State.WORKING, Stage.DONE), (State.IDLE, Stage.INTERRUPTED)]
)
async def test_an_unfinished_turn_counts_as_interrupted_only_if_its_agent_is_at_rest(
    context, machine, monkeypatch, state, outcome
):
    monkeypatch.setattr(endings, "TRANSCRIPT_SECONDS", 0)
    asked, answered = turn_rows("t1", "go", "gone", 1000)
    append(transcript := machine.home / "c1.jsonl", asked)
    about = {"name": "api", "source": "claude-code"}
    roster, table = Roster(context), context.turns
    roster.records["k"] = AgentRecord(key="k", id="a", first=1, seen=1, case=Case(state), **about)
    where = {"conversation": "c1", "transcript": str(transcript), "vendor_id": "t1", **about}
    where |= {"began": 1000, "ended": 2000}
    table.save(
        Turn(id="1", agent="a", origin=Origin.TYPED, at=1, number=1, stage=Stage.UNKNOWN, **where)
    )
    async with trio.open_nursery() as nursery:
        nursery.start_soon(
            endings.Endings(Queue(table, machine.state, 0), roster, lambda *_: None).run
        )
        for _ in range(10):  # Each read of the transcript is a thread.
            await wait_all_tasks_blocked()
            await trio.testing.wait_all_threads_completed()
        append(transcript, answered)
        del roster.records["k"]
        roster.changed.fire()
        async for _ in table.changed:
            if table.get("1").is_settled:
                nursery.cancel_scope.cancel()
    assert table.get("1").stage is outcome
    # A turn that its transcript shows to be done is dated by that, however late it was noticed.
    assert table.get("1").ended == (1000 if outcome is Stage.DONE else 2000)
