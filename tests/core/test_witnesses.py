"""The weighing of witnesses, through the same door as the hub's: new_evidence in, alerts out."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from petbridge.core.agents import State
from petbridge.core.hook_turns import TRANSITIONS
from petbridge.core.hooks import Hook, Step
from petbridge.core.requests import Request
from petbridge.core.witnesses import (
    Answered,
    Case,
    Exited,
    Heard,
    Held,
    Reported,
    Shown,
    Witness,
    weigh,
)

WAITING, ERROR, DONE, WORKING, IDLE, _ = State
STATES = (WAITING, ERROR, DONE, WORKING, IDLE)


def hook(step, turn="t1", **fields):
    return Heard(Hook(source="x", name=step, step=Step(step), turn=turn, **fields))


def status(state):
    return Reported(state, witness=Witness.STATUS)


def hear(testimonies):
    """The final case, and each moment that a person would be told of."""
    case, told = Case(), []
    for new_evidence in testimonies:
        before, case = case, weigh(case, new_evidence, 0)
        if case.moment != before.moment and not case.quiet:
            told += [case.state] if case.state in (WAITING, DONE, ERROR) else []
    return case, told


PROMPT, STOP, KILL = hook("prompt"), hook("stop"), Exited("SIGKILL")
TOOL, ASK, TOOL_END = (hook(step, request="a") for step in ("tool", "permission", "tool-end"))
OTHER_ASK = hook("permission", request="b")
HELPER_ASKS, HELPER_ENDS = (hook(s, subagent="h", request="c") for s in ("permission", "tool-end"))
ASKED = Request(call="a")
FAILURE = hook("failure")
WORKS, BLOCKED, RESTS = Reported(WORKING), Reported(WAITING), Reported(IDLE)

STORIES = {
    "a turn": ([PROMPT, TOOL, TOOL_END, STOP], DONE, [DONE]),
    "a turn told by both": ([WORKS, PROMPT, STOP, Reported(DONE)], DONE, [DONE]),
    "the report before the hook": ([WORKS, PROMPT, Reported(DONE), STOP], DONE, [DONE]),
    "someone else's hook continues it": ([WORKS, PROMPT, STOP], WORKING, []),
    "new work reopens a turn": ([PROMPT, STOP, TOOL, STOP], DONE, [DONE, DONE]),
    "old work does not": ([PROMPT, TOOL_END, STOP, TOOL, ASK, PROMPT], DONE, [DONE]),
    "an earlier turn's stop": ([PROMPT, hook("prompt", "t2"), STOP], WORKING, []),
    "only stops, as from notify": ([STOP, STOP, hook("stop", "t2")], DONE, [DONE, DONE]),
    "no turn ids": ([hook(s, "") for s in ("prompt", "stop") * 2], DONE, [DONE, DONE]),
    "a stop after a failure": ([PROMPT, FAILURE, STOP], ERROR, [ERROR]),
    "an API error with no hook": ([PROMPT, WORKS, Reported(ERROR)], ERROR, [ERROR]),
    "a failure, then rest": ([PROMPT, WORKS, FAILURE, RESTS], ERROR, [ERROR]),
    "rest, then a failure": ([PROMPT, WORKS, RESTS, FAILURE], ERROR, [ERROR]),
    "a failure that is seen": ([PROMPT, WORKS, FAILURE, Reported(ERROR), RESTS], IDLE, [ERROR]),
    "Esc in the next turn": ([PROMPT, FAILURE, WORKS, RESTS], IDLE, [ERROR]),
    "then it leaves": ([PROMPT, WORKS, Reported(ERROR), Reported(None)], IDLE, [ERROR]),
    "Esc, reported": ([PROMPT, WORKS, Reported(IDLE), TOOL_END], IDLE, []),
    "Esc, on screen": ([PROMPT, Shown(WORKING), Shown(IDLE)], IDLE, []),
    "the spinner stays": ([Shown(IDLE), PROMPT, Shown(WORKING)], WORKING, []),
    "Esc at a dialog": (
        [PROMPT, ASK, Shown(WAITING), Shown(None), Shown(IDLE)],
        IDLE,
        [WAITING],
    ),
    "Yes at a dialog": ([PROMPT, BLOCKED, ASK, WORKS], WORKING, [WAITING]),
    "killed at work": ([PROMPT, KILL, KILL, STOP], ERROR, [ERROR]),
    "a lost stop": ([PROMPT, Shown(IDLE)], IDLE, []),
    "a stop after the screen rests": ([PROMPT, Shown(IDLE), STOP], DONE, [DONE]),
    "an unknown screen": ([Shown(IDLE), PROMPT, Shown(None)], WORKING, []),
    "an unknown screen and no hook": ([Shown(None)], WORKING, []),
    "a menu at launch": ([Shown(WAITING), Reported(IDLE)], WAITING, [WAITING]),
    "a picker after a turn": ([PROMPT, STOP, Shown(WAITING)], DONE, [DONE]),
    "request, reminder": ([PROMPT, ASK, hook("reminder"), ASK], WAITING, [WAITING]),
    "reminder, request": ([PROMPT, hook("reminder"), ASK], WAITING, [WAITING]),
    "two requests": ([PROMPT, ASK, OTHER_ASK, TOOL_END], WAITING, [WAITING] * 2),
    "a prompt typed under a dialog": ([PROMPT, ASK, PROMPT], WAITING, [WAITING]),
    "a subagent ends": ([PROMPT, HELPER_ENDS], WORKING, []),
    "a subagent asks": ([PROMPT, HELPER_ASKS, hook("pause")], WAITING, [WAITING]),
    "and after the turn": ([PROMPT, STOP, HELPER_ASKS, HELPER_ENDS], DONE, [DONE, WAITING]),
    "background work": ([PROMPT, hook("pause"), hook("nothing")], WORKING, []),
    "compacting mid-turn": ([PROMPT, hook("compact"), hook("compact-end")], WORKING, []),
    "/compact": ([WORKS, hook("compact"), hook("compact-end"), Reported(DONE)], IDLE, []),
    "a held request": ([PROMPT, ASK, Held((ASKED,)), WORKS, Held(()), BLOCKED], WAITING, [WAITING]),
    "Yes, by its status": ([PROMPT, ASK, status(WAITING), status(WORKING)], WORKING, [WAITING]),
    "a queued turn, by its status": (
        [status(WORKING), PROMPT, STOP, hook("stop", "t2"), status(IDLE)],
        DONE,
        [DONE],
    ),
}


@pytest.mark.parametrize("story", STORIES)
def test_story(story):
    testimonies, state, told = STORIES[story]
    case, really_told = hear(testimonies)
    assert (case.state, really_told) == (state, told)


def test_the_going_of_an_answered_dialog_does_not_answer_the_next():
    case, _ = hear([PROMPT, ASK, BLOCKED, Answered(ASKED), OTHER_ASK, WORKS])
    assert case.turn.requests == (Request(call="b"),)


@pytest.mark.parametrize(
    "testimonies",
    [
        [hook("start"), KILL],
        [PROMPT, STOP, KILL],
        [PROMPT, Exited("killed", on_purpose=True)],
        [WORKS, PROMPT, hook("end"), KILL],
        [Shown(WAITING), Exited("exited 1")],
    ],
)
def test_an_exit_that_cuts_no_turn_short_is_no_error(testimonies):
    case, told = hear(testimonies)
    assert case.gone
    assert ERROR not in told


def test_every_step_has_its_transitions():
    assert set(TRANSITIONS) == set(Step) - {Step.NOTHING}


hooks = st.builds(
    hook,
    st.sampled_from(Step),
    st.sampled_from(["", "t1", "t2"]),
    request=st.sampled_from(["", "a", "b"]),
    subagent=st.sampled_from(["", "", "h"]),
)
testimonies = st.one_of(
    hooks,
    st.builds(Reported, st.sampled_from([*STATES, None])),
    st.builds(status, st.sampled_from([WAITING, WORKING, IDLE])),
    st.builds(Shown, st.sampled_from([WAITING, WORKING, IDLE, None])),
    st.sampled_from([Held(()), Held((ASKED,)), Answered(ASKED)]),
)
pasts = st.lists(testimonies, max_size=25)


@given(pasts, hooks)
def test_a_hook_that_comes_twice_counts_once(past, twice):
    once, told_once = hear([*past, twice])
    again, told_again = hear([*past, twice, twice])
    assert (again.state, told_again) == (once.state, told_once)


@given(st.permutations([PROMPT, TOOL, ASK, TOOL_END, STOP] * 2))
def test_a_turn_is_done_exactly_once_in_any_order(order):
    case, told = hear([TOOL_END, *order])
    assert (case.state, told.count(DONE)) == (DONE, 1)


@given(pasts)
def test_a_screen_that_is_not_recognised_is_never_the_reason_for_idle(past):
    case, _ = hear([*past, Shown(None)])
    assert case.winner is not Witness.SCREEN
    assert case.state is not IDLE or case.hooks or case.report


@given(pasts, st.data())
def test_the_clock_changes_nothing(past, data):
    case = Case()
    for new_evidence in past:
        case = weigh(case, new_evidence, data.draw(st.floats(0, 2e9)))
    still, _ = hear(past)
    assert (case.state, case.moment) == (still.state, still.moment)


@given(pasts, pasts)
def test_nothing_is_heard_after_an_exit(past, later):
    assert hear([*past, KILL, *later]) == hear([*past, KILL])


@given(pasts)
def test_a_dialog_that_the_program_reports_is_always_waiting(past):
    assert hear([*past, BLOCKED])[0].state is WAITING
