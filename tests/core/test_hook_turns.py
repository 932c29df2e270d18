"""Which requests a turn's hooks open and close, and which hooks are stale."""

from functools import reduce

import pytest

from petbridge.core.agents import State
from petbridge.core.hook_turns import HookTurn, follow
from petbridge.core.hooks import Hook, Step
from petbridge.core.requests import CHANNEL_CALL


def hook(step, **fields):
    return Hook(**{"source": "x", "name": step, "step": Step(step), "turn": "t"} | fields)


def after(*hooks):
    return reduce(lambda turn, each: follow(turn, each) or turn, hooks, HookTurn())


def asks(call, tool="Bash", **fields):
    return hook("permission", tool=tool, request=call, **fields)


OURS = f"{CHANNEL_CALL}1"


@pytest.mark.parametrize(
    ("hooks", "calls"),
    [
        ([asks("a"), asks("a")], ["a"]),
        ([asks("a"), asks("b")], ["a", "b"]),
        ([asks("a"), asks(OURS)], [OURS]),
        ([asks(OURS), asks("a")], [OURS]),
        ([asks(OURS), asks("a", "Edit")], [OURS, "a"]),
        ([asks(OURS), asks("a", subagent="helper")], [OURS, "a"]),
        ([hook("reminder"), asks("a")], ["a"]),
        ([asks("a"), hook("tool", request="b")], ["a"]),
        ([asks(""), hook("tool", request="b")], []),
        ([asks("a"), hook("prompt")], ["a"]),
        ([asks("a", subagent="helper"), hook("clear")], []),
    ],
)
def test_one_dialog_is_one_request_until_its_own_call_ends(hooks, calls):
    assert [each.call for each in after(hook("prompt"), *hooks).requests] == calls


def test_an_exit_counts_although_its_payload_names_an_earlier_turn():
    assert after(hook("prompt"), hook("prompt", turn="next"), hook("end")).phase is State.IDLE


def test_only_a_compaction_that_is_its_own_turn_ends_it():
    compaction = hook("compact"), hook("compact-end")
    assert after(hook("prompt"), *compaction).phase is State.WORKING
    assert after(hook("prompt"), hook("stop"), *compaction).phase is State.IDLE


def test_a_turn_stays_paused_through_the_end_of_a_tool_and_no_longer():
    assert after(hook("pause"), hook("tool-end")).paused
    assert not after(hook("pause"), hook("tool")).paused
    assert not after(hook("prompt"), hook("tool-end")).paused


def test_a_failure_with_a_cause_corrects_an_interrupt_but_not_a_success():
    failure = hook("failure", cause="why")
    assert after(hook("interrupt"), failure).phase is State.ERROR
    assert after(hook("stop"), failure).phase is State.DONE
