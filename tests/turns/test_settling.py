"""What the transcript adds to a turn that has ended, or that no witness saw."""

from types import SimpleNamespace

import pytest

from ding.mail.ledger import RECEIPT_SECONDS
from petbridge.core import causes
from petbridge.core.agents import State
from petbridge.core.turns import Origin, Stage, Turn
from petbridge.turns import endings
from petbridge.turns.queue import KEEP_SECONDS, Queue
from tests.turns.desk import NOW, pass_time, sent_at, written


@pytest.mark.parametrize(
    ("turn", "found", "outcome"),
    [
        ({"stage": Stage.UNKNOWN}, None, (Stage.INTERRUPTED, "")),
        ({"stage": Stage.DONE}, None, (Stage.DONE, "")),
        ({"stage": Stage.DONE}, written("go", "interrupted"), (Stage.DONE, "")),
        (
            {"stage": Stage.DONE},
            written("go", "error", error="overloaded"),
            (Stage.ERROR, causes.cause_of("overloaded")),
        ),
        (
            {"stage": Stage.ERROR, "cause": causes.CRASHED},
            written("go", "error", error="overloaded"),
            (Stage.ERROR, causes.CRASHED),
        ),
        (
            {"stage": Stage.ERROR, "cause": causes.UNKNOWN},
            written("go", "error", limit=SimpleNamespace(resets=2000)),
            (Stage.ERROR, causes.LIMIT),
        ),
        ({"stage": Stage.INTERRUPTED, "cause": causes.STOPPED}, written("go"), (Stage.DONE, "")),
        (
            {"stage": Stage.INTERRUPTED, "cause": causes.STOPPED},
            written("go", "unfinished"),
            (Stage.INTERRUPTED, causes.STOPPED),
        ),
    ],
)
async def test_what_the_transcript_makes_of_a_turns_outcome(
    desk, autojump_clock, turn, found, outcome
):
    await desk.add("go", number=1, began=NOW - 2, ended=NOW + 2, **turn)
    desk.written = [found] if found else []
    desk.start_settling()
    await pass_time(60)
    settled = desk.table.get("go")
    assert (settled.stage, settled.cause, settled.is_settled) == (*outcome, True)
    assert (settled.ended, settled.resets) == (NOW + 2, 2000 * (settled.cause == causes.LIMIT))


@pytest.mark.parametrize(
    ("may_be_lost", "prompts", "stage"),
    [
        (True, [], Stage.QUEUED),
        (True, ["go"], Stage.ERROR),
        (True, ["reworded", "another"], Stage.ERROR),
        (False, [], Stage.ERROR),
    ],
)
async def test_a_prompt_whose_agent_crashed_is_queued_again_only_if_it_never_arrived(
    desk, autojump_clock, may_be_lost, prompts, stage
):
    cut = {"stage": Stage.ERROR, "cause": causes.CRASHED, "may_be_lost": may_be_lost}
    await desk.add("go", number=1, ended=NOW + 1, is_urgent=True, **sent_at(NOW - 1) | cut)
    desk.written = [written(each, "unfinished") for each in prompts]
    desk.start_settling()
    await pass_time(60)
    assert (desk.stage("go"), desk.table.get("go").is_urgent) == (stage, True)
    assert (desk.context.home / "prompts/go").exists() is (stage is Stage.QUEUED)


async def test_a_turn_is_not_settled_by_the_ending_from_before_its_background_work(
    desk, autojump_clock
):
    await desk.add("go", stage=Stage.UNKNOWN, vendor_id="of go", number=1, resumed=NOW, ended=NOW)
    desk.written = [written("go", updated=NOW - 1)]
    desk.start_settling()
    await pass_time(1)
    desk.written = [written("go", "error", updated=NOW + 1)]
    await pass_time(60)
    assert desk.stage("go") is Stage.ERROR


@pytest.mark.parametrize(
    ("state", "stage"), [(State.WORKING, Stage.TAKEN), (State.IDLE, Stage.DONE)]
)
async def test_a_turn_that_no_witness_saw_ends_by_its_transcript_once_its_agent_rests(
    desk, autojump_clock, state, stage
):
    await desk.add("go", **sent_at(NOW - 1) | {"stage": Stage.TAKEN})
    desk.written = [written("go", "unfinished")]
    desk.start_settling()
    await pass_time(RECEIPT_SECONDS / 2)
    assert desk.stage("go") is Stage.TAKEN
    desk.shows(state)
    desk.written = [written("go")]
    await pass_time(RECEIPT_SECONDS / 3)
    assert desk.stage("go") is stage


@pytest.mark.parametrize(
    ("prompts", "text", "found"),
    [
        ({NOW - 9: "go", NOW: "another", NOW + 1: "so go on"}, "go", "so go on"),
        ({NOW - 9: "go", NOW: "reworded", NOW + 9: "go"}, "go", "reworded"),
        ({NOW - 0.5: "typed"}, "", "typed"),
        ({NOW: "one", NOW + 1: "two"}, "", None),
    ],
)
async def test_a_turn_with_no_id_is_found_by_its_text_or_as_the_only_one(
    desk, autojump_clock, prompts, text, found
):
    desk.written = [written(prompt, at=at) for at, prompt in prompts.items()]
    turn = Turn(id="1", agent="a", origin=Origin.TYPED, at=NOW, began=NOW, ended=NOW + 2)
    own = endings.find_in_transcript(turn, text)
    assert (own and own.prompt) == found


async def test_the_next_hub_drops_only_prompts_that_are_long_overdue_and_orphaned_texts(
    desk, autojump_clock
):
    await desk.add("old")
    await desk.add("due later", not_before=NOW + 10)
    (desk.context.home / "prompts/orphan").touch()
    queue = Queue(desk.table, desk.context.home, NOW + KEEP_SECONDS + 1)
    assert [turn.id for turn in queue.prompts()] == ["due later"]
    assert [file.name for file in desk.context.home.glob("prompts/*")] == ["due later"]
    assert desk.stage("old") is Stage.WITHDRAWN


@pytest.mark.parametrize(("transcript", "stage"), [("", Stage.ERROR), ("/named", Stage.QUEUED)])
async def test_a_prompt_is_not_sent_again_if_nobody_knows_where_its_transcript_would_be(
    desk, autojump_clock, transcript, stage
):
    desk.exists = lambda: False
    cut = {"stage": Stage.ERROR, "cause": causes.CRASHED, "may_be_lost": True}
    await desk.add("go", number=1, ended=NOW + 1, transcript=transcript, **sent_at(NOW - 1) | cut)
    desk.start_settling()
    await pass_time(60)
    assert desk.stage("go") is stage


async def test_a_turn_with_an_id_is_found_by_that_and_never_by_its_text(desk, autojump_clock):
    desk.written = [written("go"), written("reworded")]
    turn = Turn(id="1", agent="a", origin=Origin.PROMPT, at=NOW, began=NOW, vendor_id="of reworded")
    assert endings.find_in_transcript(turn, "go").prompt == "reworded"
