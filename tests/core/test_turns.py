"""Turn records, from the witnesses' evidence in any order."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from petbridge.core import causes
from petbridge.core.agents import State
from petbridge.core.hooks import Hook, Step
from petbridge.core.sightings import Sighting, cut_off, follow, is_no_turn, received, taking_over
from petbridge.core.turns import ENDED, Origin, Stage, Tokens, Turn, added, moved
from petbridge.core.witnesses import Case, Heard, Reported, Witness, weigh

# What the hooks say last, what the terminal says last, and the outcome.
ENDINGS = [
    (["stop"], State.DONE, Stage.DONE),
    (["stop"], State.IDLE, Stage.DONE),
    (["failure"], State.IDLE, Stage.ERROR),
    (["failure"], State.ERROR, Stage.ERROR),
    ([], State.ERROR, Stage.ERROR),
    ([], State.IDLE, Stage.UNKNOWN),
]


def hook(step, turn):
    return Heard(Hook(source="x", name=step, step=Step(step), turn=turn))


def by_channel(state):
    return Reported(state, witness=Witness.CHANNEL)


def turns_from(testimonies):
    """A Stage among them is what the transcript then says of the latest turn."""
    case, turns = weigh(Case(), Reported(State.IDLE), 0), {}
    for at, new_evidence in enumerate(testimonies, 1):
        if isinstance(new_evidence, Stage):
            turns[len(turns)] = replace(turns[len(turns)], stage=new_evidence, is_settled=True)
            continue
        before, case = case, weigh(case, new_evidence, at)
        typed = Turn(id=str(at), agent="a", origin=Origin.TYPED, at=at, stage=Stage.RUNNING)
        for turn in follow(turns.get(len(turns)), typed, Sighting(before), Sighting(case), at):
            turns[turn.number] = turn
    return list(turns.values())


@settings(max_examples=300)
@given(st.lists(st.sampled_from(ENDINGS), min_size=1, max_size=4), st.randoms())
def test_each_turn_is_stored_once_with_its_outcome_whichever_witness_is_first(endings, random):
    story = []
    for number, (steps, last, _) in enumerate(endings):
        beginning = [hook("prompt", f"t{number}"), Reported(State.WORKING)]
        end = [*(hook(step, f"t{number}") for step in steps), Reported(last)]
        story += [*random.sample(beginning, 2), *random.sample(end, len(end))]
    assert [(turn.vendor_id, turn.stage) for turn in turns_from(story)] == [
        (f"t{number}", outcome) for number, (*_, outcome) in enumerate(endings)
    ]


def test_a_channel_that_connects_as_a_turn_begins_does_not_end_it():
    begun = [Reported(State.WORKING), by_channel(State.IDLE)]
    rest = [by_channel(State.WORKING), hook("prompt", "t"), hook("stop", "t")]
    [turn] = turns_from([*begun, *rest, by_channel(State.IDLE)])
    assert (turn.vendor_id, turn.stage) == ("t", Stage.DONE)
    [turn] = turns_from([*begun, Reported(State.IDLE)])
    assert turn.stage is Stage.UNKNOWN


EVIDENCE = st.one_of(
    st.builds(hook, st.sampled_from(["prompt", "tool", "stop", "failure"]), st.sampled_from("ab")),
    st.builds(Reported, st.sampled_from([*State][:5])),
)


@settings(max_examples=300)
@given(st.lists(EVIDENCE, max_size=20))
def test_whatever_is_said_turns_are_numbered_in_order_and_only_the_last_runs(story):
    turns = turns_from(story)
    assert [turn.number for turn in turns] == list(range(1, len(turns) + 1))
    assert all(turn.stage in ENDED and turn.ended >= turn.began for turn in turns[:-1])


def test_a_receipt_that_comes_after_its_whole_turn_claims_that_turn_and_no_other():
    typed = turns_from([hook(step, id) for id in "ab" for step in ("prompt", "stop")])
    sent = Turn(
        id="mine", agent="a", origin=Origin.PROMPT, at=0, stage=Stage.SENT, images=("a.png",)
    )
    merged, replaced = received(sent, "b", typed)
    assert (merged.id, merged.number, merged.stage, replaced) == ("mine", 2, Stage.DONE, typed[1])
    assert merged.images == sent.images
    assert (merged.vendor_id, merged.is_settled) == ("b", False)
    assert received(sent, "c", typed) == (replace(sent, stage=Stage.TAKEN, vendor_id="c"), None)


def test_a_receipt_names_a_turn_that_the_witnesses_saw_with_no_id():
    [typed] = turns_from([Reported(State.WORKING), Reported(State.IDLE)])
    sent = Turn(id="mine", agent="a", origin=Origin.PROMPT, at=0, stage=Stage.SENT)
    merged, _ = received(sent, "t", [replace(typed, is_settled=True)])
    assert (merged.number, merged.vendor_id, merged.is_settled) == (1, "t", False)


def seen(*story, **more):
    case = Case()
    for each in story:
        case = weigh(case, each, 0)
    return Sighting(case, **more)


RUNNING = Turn(id="1", agent="a", origin=Origin.PROMPT, at=0, stage=Stage.RUNNING, vendor_id="t")
BEGAN = hook("prompt", "t")


@pytest.mark.parametrize(
    ("last_seen", "crashed", "outcome"),
    [
        (seen(BEGAN), True, (Stage.ERROR, causes.CRASHED, True)),
        (seen(BEGAN), False, (Stage.INTERRUPTED, causes.STOPPED, True)),
        # A tool call shows that the prompt arrived, so it must never be sent again.
        (seen(BEGAN, has_used_a_tool=True), False, (Stage.INTERRUPTED, causes.STOPPED, False)),
        (seen(BEGAN, hook("stop", "t"), cause="stale"), True, (Stage.DONE, "", False)),
        (seen(BEGAN, hook("failure", "t"), cause="why"), False, (Stage.ERROR, "why", False)),
        (seen(hook("stop", "earlier")), True, (Stage.ERROR, causes.CRASHED, True)),
    ],
)
def test_what_an_agents_exit_makes_of_its_turn(last_seen, crashed, outcome):
    turn = cut_off(RUNNING, last_seen, 9, crashed=crashed)
    assert (turn.stage, turn.cause, turn.may_be_lost, turn.ended) == (*outcome, 9)
    typed = replace(RUNNING, origin=Origin.TYPED)
    assert not cut_off(typed, last_seen, 9, crashed=crashed).may_be_lost


@pytest.mark.parametrize(
    ("shutdown", "is_lost"),
    [
        # Its channel goes first, and leaves the hooks' word on the turn before.
        ([by_channel(None)], True),
        ([BEGAN, by_channel(State.IDLE)], True),
        ([BEGAN, hook("interrupt", "t"), by_channel(None)], True),
        ([BEGAN, hook("stop", "t"), by_channel(None)], False),
    ],
)
def test_a_turn_that_stop_cuts_may_be_lost_however_its_agent_shuts_down(shutdown, is_lost):
    story = [hook("stop", "earlier"), by_channel(State.WORKING)]
    turn = replace(RUNNING, number=1)
    for each in shutdown:
        before = seen(*story, is_being_stopped=True)
        now = seen(*(story := [*story, each]), is_being_stopped=True)
        [turn] = follow(turn, RUNNING, before, now, 5) or [turn]
    if turn.stage is Stage.RUNNING:
        turn = cut_off(turn, now, 9, crashed=False)
    assert (turn.may_be_lost, turn.stage is Stage.DONE) == (is_lost, not is_lost)


def test_a_busy_spell_is_no_turn_only_if_hooks_that_would_have_told_of_it_did_not():
    spell = Turn(id="1", agent="a", origin=Origin.TYPED, at=0, stage=Stage.UNKNOWN)
    with_hooks = seen(hook("start", ""))
    assert is_no_turn(spell, with_hooks)
    assert is_no_turn(spell, seen(hook("prompt", "earlier")))
    assert not is_no_turn(spell, seen(hook("prompt", "")))
    assert not is_no_turn(spell, seen(Reported(State.IDLE)))
    for other in ({"origin": Origin.PROMPT}, {"stage": Stage.DONE}, {"vendor_id": "t"}):
        assert not is_no_turn(replace(spell, **other), with_hooks)


def test_a_whole_turn_between_two_sightings_counts_and_its_result_shown_again_does_not():
    again = [Reported(State.IDLE), Reported(State.DONE)]
    assert [turn.stage for turn in turns_from([hook("stop", "t"), *again])] == [Stage.DONE]


def test_tokens_are_summed_for_each_model():
    counts = [("a", Tokens(1, 2, 3, 4)), ("b", Tokens(5)), ("a", Tokens(10, 20, 30, 40))]
    assert added(counts) == {"a": Tokens(11, 22, 33, 44), "b": Tokens(5)}


@settings(max_examples=500)
@given(st.sampled_from(ENDINGS), st.data())
def test_evidence_in_any_order_doubled_or_missing_gives_the_true_outcome_or_unknown(ending, data):
    steps, last, outcome = ending

    def as_heard(said):
        """Each hook is a process of its own, so any may be late, sent twice or lost."""
        return [each for each in said for _ in range(data.draw(st.integers(0, 2)))]

    hooks = data.draw(st.permutations(as_heard([hook(s, "t") for s in ("prompt", "tool", *steps)])))
    # One terminal's reports share a stream, and so keep their order.
    story = as_heard([Reported(State.WORKING)]) + as_heard([Reported(last)])
    for each in hooks:
        story.insert(data.draw(st.integers(0, len(story))), each)
    # A turn whose every ending is lost still runs, until its agent exits.
    outcomes = {turn.stage for turn in turns_from(story)} - {Stage.UNKNOWN, Stage.RUNNING}
    assert outcomes <= {outcome}


@pytest.mark.parametrize("transcript", [[], [Stage.DONE]], ids=["unread", "read"])
@pytest.mark.parametrize("on_time", [0, 1], ids=["both hooks", "the last hook"])
def test_hooks_that_trail_a_channel_add_no_turn_of_their_own(on_time, transcript):
    working, idle = (Reported(state, "", Witness.CHANNEL) for state in (State.WORKING, State.IDLE))
    hooks = [hook("prompt", ""), hook("stop", "")]
    late = [idle, working, *hooks[:on_time], idle, *transcript, *hooks[on_time:]]
    assert [turn.stage for turn in turns_from(late)] == [Stage.DONE]
    following = turns_from([*late, hooks[0], working, hooks[1], idle])
    assert [turn.stage for turn in following] == [Stage.DONE] * 2


def test_a_turn_whose_hooks_were_lost_does_not_hide_the_next():
    working, idle = (Reported(state, "", Witness.CHANNEL) for state in (State.WORKING, State.IDLE))
    turns = turns_from([idle, working, idle, hook("prompt", ""), working])
    assert [turn.stage for turn in turns] == [Stage.UNKNOWN, Stage.RUNNING]


@pytest.mark.parametrize("first", [0, 1], ids=["channel first", "hook first"])
def test_a_turn_goes_on_through_the_idle_moment_after_its_background_work(first):
    working, idle = (Reported(state, "", Witness.CHANNEL) for state in (State.WORKING, State.IDLE))
    going_on = [working, hook("prompt", "b")]
    paused = [working, hook("prompt", "a"), hook("pause", "a"), idle]
    [turn] = turns_from([*paused, going_on[first], going_on[not first], hook("stop", "b"), idle])
    assert (turn.vendor_id, turn.stage, turn.resumed > len(paused)) == ("a", Stage.DONE, True)


def test_a_dialog_at_start_up_and_a_compaction_are_no_turns():
    assert turns_from([Reported(State.WAITING), Reported(State.IDLE)]) == []
    assert turns_from([hook("compact", "t"), hook("compact-end", "t")]) == []
    assert seen(BEGAN, hook("permission", "t")).is_at_work
    assert not seen(BEGAN, hook("stop", "t"), Reported(State.WAITING)).is_at_work


def test_a_turn_whose_ending_was_missed_is_unknown_once_the_next_begins():
    turns = turns_from([hook("prompt", "a"), hook("prompt", "b")])
    assert [turn.stage for turn in turns] == [Stage.UNKNOWN, Stage.RUNNING]


def test_the_cause_of_a_failure_may_come_later_and_is_then_read_again():
    failed = replace(RUNNING, stage=Stage.ERROR, number=1, ended=1, is_settled=True)
    before = seen(BEGAN, hook("failure", "t"))
    assert follow(failed, RUNNING, before, before, 2) == []
    [turn] = follow(failed, RUNNING, before, before._replace(cause="why"), 2)
    assert (turn.cause, turn.ended, turn.is_settled) == ("why", 1, False)
    done = replace(failed, stage=Stage.DONE)
    assert follow(done, RUNNING, before, before._replace(cause="why"), 2) == []


def test_only_the_first_turn_after_a_limit_takes_over_the_cut_turns_check():
    cut = replace(RUNNING, stage=Stage.ERROR, cause=causes.LIMIT, checks_left=2)
    next = replace(RUNNING, id="2")
    assert taking_over(cut, next) == [replace(cut, sequel="2"), replace(next, checks_left=2)]
    for latest in (replace(cut, sequel="0"), replace(cut, cause="why"), replace(cut, id="2")):
        assert taking_over(latest, next) == [next]


def test_a_checked_prompt_keeps_its_check_when_its_receipt_is_late():
    sent = Turn(id="mine", agent="a", origin=Origin.PROMPT, at=0, stage=Stage.SENT, checks_left=3)
    assert received(sent, "t", turns_from([BEGAN]))[0].checks_left == 3


def test_a_turn_stays_open_until_it_is_read_and_has_its_checkpoint_or_the_reason_for_none():
    ended = replace(RUNNING, stage=Stage.DONE, number=1, is_settled=True)
    in_a_folder = replace(ended, folder="/a")
    assert [t.is_open for t in (RUNNING, replace(ended, is_settled=False), in_a_folder)] == [
        True
    ] * 3
    assert [t.is_open for t in (ended, replace(in_a_folder, no_checkpoint="why"))] == [False] * 2


def test_a_withdrawn_turn_can_never_go():
    with pytest.raises(ValueError, match="cannot go"):
        moved(replace(RUNNING, stage=Stage.WITHDRAWN), Stage.SENT)
