"""What a channel's word does to the state."""

from petbridge.core.agents import State
from petbridge.core.hooks import Hook, Step
from petbridge.core.witnesses import Case, Heard, Reported, Witness, weigh

IDLE, WORKING, WAITING, DONE = State.IDLE, State.WORKING, State.WAITING, State.DONE


def hook(step, **fields):
    return Heard(Hook(source="any", name=step, step=step, turn="t", **fields))


def channel(state):
    return Reported(state, "", Witness.CHANNEL)


def after(*testimonies):
    case = Case()
    for new_evidence in testimonies:
        case = weigh(case, new_evidence, 0)
    return case


TURN = (hook(Step.PROMPT), channel(WORKING))
ASKED = (*TURN, hook(Step.PERMISSION, tool="Bash", request="r"), channel(WAITING))


def test_it_tells_of_esc_and_hides_no_result():
    assert after(*TURN, channel(IDLE)).state is IDLE
    assert after(*TURN, hook(Step.STOP), channel(IDLE)).state is DONE


def test_it_tells_of_a_yes_at_the_keyboard_before_the_terminal_does():
    case = after(*ASKED, Reported(WAITING), channel(WORKING))
    assert (case.state, case.requests) == (WORKING, ())


def test_a_side_view_in_the_terminal_changes_nothing():
    assert after(*TURN, Reported(DONE)).state is WORKING
    assert after(*TURN, hook(Step.STOP), channel(IDLE), Reported(WORKING)).state is DONE


def test_a_dialog_that_only_the_terminal_shows_still_counts():
    assert after(*TURN, hook(Step.STOP), Reported(WAITING), channel(IDLE)).state is WAITING


def test_a_lost_channel_answers_no_request():
    case = after(*ASKED, channel(None))
    assert (case.state, len(case.requests)) == (WAITING, 1)
