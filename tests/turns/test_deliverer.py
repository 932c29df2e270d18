"""Which delivery goes next, by which channel, and what a missing receipt leads to."""

import pytest
from msgspec.structs import replace

from ding.mail.ledger import RECEIPT_SECONDS
from ding.mail.survey import Survey
from petbridge.connectors.channel import Refused, Taken, Uncertain
from petbridge.core.agents import State
from petbridge.core.holds import Hold, Reason
from petbridge.core.turns import Origin, Stage, Turn
from petbridge.core.witnesses import Exited, Reported
from petbridge.turns import deliverer, reach, stuck
from tests.turns.desk import MAIL, NOW, STARTED, pass_time, sent_at, written


@pytest.mark.parametrize(
    "last",
    [
        {"stage": Stage.TAKEN},
        {"stage": Stage.ERROR},
        {"stage": Stage.DONE, "checks_left": 1},
        {"stage": Stage.UNKNOWN, "resumed": 1},
        {"stage": Stage.INTERRUPTED, "may_be_lost": True},
    ],
    ids=["not begun", "failure unread", "unchecked", "may go on", "may be queued again"],
)
async def test_a_prompt_waits_until_the_outcome_of_the_last_is_known(desk, autojump_clock, last):
    await desk.add("last", **last)
    await desk.add("next")
    desk.start()
    assert await desk.sent(after=60) == ([], [])
    desk.end("last", checks_left=0)
    assert await desk.sent() == (["next"], [])


@pytest.mark.parametrize("is_settled", [False, True])
async def test_a_prompt_waits_a_moment_for_word_of_a_turn_that_ended_unexplained(
    desk, autojump_clock, is_settled
):
    is_open = {"number": 1, "folder": "/lacks/a/checkpoint"}
    await desk.add("last", stage=Stage.UNKNOWN, ended=NOW - 1, is_settled=is_settled, **is_open)
    await desk.add("next")
    desk.start()
    assert await desk.sent() == (["next"] * is_settled, [])
    assert await desk.sent(after=deliverer.OUTCOME_SECONDS - 0.9) == (["next"], [])


async def test_a_prompt_that_is_overtaken_while_it_is_read_does_not_go(desk, autojump_clock):
    async def read_and_be_overtaken(id, read=desk.queue.text):
        if not desk.table.get("urgent"):
            await desk.add("urgent", is_urgent=True)
        return await read(id)

    await desk.add("ordinary")
    desk.queue.text = read_and_be_overtaken
    desk.start()
    await pass_time(0)
    assert desk.best.sent == ["urgent"]


@pytest.mark.parametrize("news", [Reported(State.WORKING), Exited("quit")], ids=["busy", "gone"])
async def test_nothing_goes_to_an_agent_whose_new_state_the_deliverer_has_not_been_told(
    desk, autojump_clock, news
):
    await desk.add("go")
    desk.start()
    desk.roster.records["k"] = desk.record.after(news, NOW)
    assert await desk.sent(after=60) == ([], [])


async def test_nothing_goes_during_a_pause(desk, autojump_clock):
    await desk.add("go")
    desk.start()
    desk.deliverer.pauses += 1
    assert await desk.sent(after=60) == ([], [])


async def test_a_prompt_that_is_held_until_a_time_goes_then_and_holds_up_no_other(
    desk, autojump_clock
):
    await desk.add("later")
    await desk.add("now")
    desk.holds["later"] = Hold(Reason.AT, "it waits", until=NOW + 2)
    desk.start()
    await desk.sent()
    desk.end("now")
    assert await desk.sent(after=1) == (["now"], [])
    desk.holds.clear()
    await pass_time(1.1)
    assert desk.best.sent == ["now", "later"]


async def test_a_prompt_with_no_receipt_is_never_sent_again_and_is_reported_once(
    desk, autojump_clock
):
    desk.best.outcome = Uncertain("it hung")
    await desk.add("go")
    desk.start()
    await desk.sent(after=stuck.STUCK_SECONDS - 1)
    assert (desk.told(), desk.best.recalls) == ([], 1)
    await pass_time(2)
    assert len(desk.told()) == 1
    assert (await desk.sent(), desk.stage("go")) == ((["go"], []), Stage.SENT)


async def test_a_prompt_that_waits_for_a_turn_to_end_is_not_stuck(desk, autojump_clock):
    await desk.add("go")
    desk.shows(State.WORKING)
    desk.start()
    assert (await desk.sent(after=2 * stuck.STUCK_SECONDS), desk.told()) == (([], []), [])


@pytest.mark.parametrize("returns", [True, False])
async def test_after_a_restart_the_next_prompt_waits_for_word_of_one_that_was_sent(
    desk, autojump_clock, returns
):
    await desk.add("first", **sent_at(NOW))
    await desk.add("second")
    desk.live = [desk.worse]
    desk.start()
    assert await desk.sent(after=RECEIPT_SECONDS - 1) == ([], [])
    if returns:
        desk.live, desk.best.recalled = [desk.best, desk.worse], Refused("it never came")
        assert await desk.sent() == (["first"], [])
    else:
        await pass_time(2)
        assert desk.worse.sent == ["second"]


@pytest.mark.parametrize(
    ("prompt", "stage", "recalls"),
    [("go", Stage.TAKEN, 0), ("reworded", Stage.SENT, 1), (None, Stage.QUEUED, 0)],
)
async def test_the_transcript_settles_a_prompt_that_was_sent_before_a_resume(
    desk, autojump_clock, prompt, stage, recalls
):
    await desk.add("go", **sent_at(STARTED - 10))
    desk.written = [written(prompt, at=STARTED - 9)] * bool(prompt)
    desk.holds["go"] = Hold(Reason.AFTER, "it waits")
    desk.start()
    await desk.sent()
    assert (desk.stage("go"), desk.best.recalls) == (stage, recalls)


async def test_a_prompt_that_the_transcript_lacks_so_far_is_not_sent_twice(desk, autojump_clock):
    await desk.add("go", **sent_at(STARTED + 10))
    desk.start()
    assert (await desk.sent(after=60), desk.stage("go")) == (([], []), Stage.SENT)


async def test_a_receipt_takes_the_place_of_the_turn_that_was_seen_to_begin(desk, autojump_clock):
    seen = {"origin": Origin.TYPED, "stage": Stage.RUNNING, "number": 1, "began": NOW}
    await desk.add("go", **sent_at(NOW - 1))
    desk.table.save(Turn(id="seen", agent="a", at=NOW, **seen))
    desk.best.recalled = Taken()
    desk.start()
    await desk.sent()
    assert [turn.id for turn in desk.table.begun("a")] == ["go"]


async def test_news_of_the_last_turn_goes_before_the_next_prompt(desk, autojump_clock):
    await desk.add("last", number=1)
    desk.end("last", news="It was undone.")
    await desk.add("next")
    desk.start()
    assert await desk.sent() == (["It was undone.\nnext"], [])


@pytest.mark.parametrize("later", [False, True])
async def test_a_worse_channel_is_used_after_a_refusal_but_not_after_bad_timing(
    desk, autojump_clock, later
):
    desk.best.outcome = Refused("no", later=later)
    await desk.add("go")
    desk.start()
    assert await desk.sent() == (["go"], [] if later else ["go"])


async def test_a_channel_that_refused_is_tried_again_once_another_turn_has_succeeded(
    desk, autojump_clock
):
    desk.live, desk.best.outcome = [desk.best], Refused("it is after Esc")
    await desk.add("go")
    desk.shows(State.DONE, "old")
    desk.start()
    await desk.sent()
    desk.shows(State.IDLE, "new")
    assert await desk.sent() == (["go"], [])
    desk.shows(State.DONE, "new")
    assert await desk.sent() == (["go", "go"], [])


async def test_a_worse_channel_is_used_only_once_the_best_has_had_time_to_return(
    desk, autojump_clock
):
    desk.start()
    await desk.sent(after=60)
    desk.live = [desk.worse]
    await desk.add("go")
    assert await desk.sent(after=reach.RETURN_SECONDS - 1) == ([], [])
    await pass_time(2)
    assert desk.worse.sent == ["go"]


@pytest.mark.parametrize(
    ("outcome", "claims", "by_worse"),
    [(Taken(), [True], 0), (Refused("no"), [False, True], 1), (Uncertain("it hung"), [], 0)],
)
async def test_a_notice_is_sent_once_and_its_claim_follows_the_outcome(
    desk, autojump_clock, outcome, claims, by_worse
):
    desk.best.outcome = outcome
    desk.start()
    desk.surveyed(Survey(unread=[MAIL], waiting=[MAIL]))
    assert await desk.sent(after=60) == (["you have mail"], ["you have mail"] * by_worse)
    assert (desk.claims, desk.table.open("a", Stage.QUEUED, Stage.SENT)) == (claims, [])


@pytest.mark.parametrize(("source", "claims"), [("claude-code", ["began"]), ("codex", [])])
async def test_a_turn_that_began_is_noted_in_the_ledger_unless_a_start_hook_may_follow(
    desk, autojump_clock, source, claims
):
    desk.record, desk.best.outcome = replace(desk.record, source=source), Taken("turn-1")
    desk.shows(State.DONE)
    desk.start()
    desk.surveyed(Survey(unread=[MAIL]))
    await desk.add("go")
    assert (await desk.sent(after=1), desk.claims) == ((["go"], []), claims)


@pytest.mark.parametrize("by", ["the inbox", "a hold", "a turn"])
async def test_mail_that_is_held_is_not_announced_and_says_why(desk, autojump_clock, by):
    if by == "a hold":
        desk.holds[Origin.NOTICE] = Hold(Reason.LIMIT, "a hold")
    elif by == "a turn":
        desk.shows(State.WORKING)
    desk.start()
    desk.surveyed(Survey(unread=[MAIL], waiting=[MAIL], held=by * (by == "the inbox")))
    assert await desk.sent(after=60) == ([], [])
    assert desk.roster.records["k"].mail.held == by.replace("a turn", "the agent is working")


async def test_a_channel_that_refused_a_prompt_still_takes_mail(desk, autojump_clock):
    desk.best.outcome = Refused("it cannot speak as the user")
    await desk.add("go")
    desk.start()
    await desk.sent()
    desk.end("go")
    desk.best.outcome = Taken()
    desk.surveyed(Survey(unread=[MAIL], waiting=[MAIL]))
    assert await desk.sent() == (["go", "you have mail"], ["go"])


async def test_a_prompt_that_was_withdrawn_during_its_recall_stays_withdrawn(desk, autojump_clock):
    async def withdraw_and_refuse(_):
        desk.queue.withdraw(desk.table.get("go"))
        return Refused("it never came")

    await desk.add("go", **sent_at(NOW))
    desk.best.recall = withdraw_and_refuse
    desk.start()
    assert (await desk.sent(), desk.stage("go")) == (([], []), Stage.WITHDRAWN)


async def test_a_prompt_goes_before_mail_and_leaves_it_waiting(desk, autojump_clock):
    await desk.add("go")
    desk.start()
    desk.surveyed(Survey(unread=[MAIL], waiting=[MAIL]))
    assert await desk.sent() == (["go"], [])
    desk.end("go")
    assert (await desk.sent(), desk.claims) == ((["go", "you have mail"], []), [True])


async def test_no_notice_goes_for_mail_that_a_hook_has_announced_first(desk, autojump_clock):
    async def claimed_already(*_):
        return None

    desk.claim = claimed_already
    desk.start()
    desk.surveyed(Survey(unread=[MAIL], waiting=[MAIL]))
    assert await desk.sent(after=60) == ([], [])
