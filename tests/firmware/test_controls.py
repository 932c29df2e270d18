import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware.companion.controls import AGAIN_MS, ARM_MS, Controls

ASK = {"state": "waiting", "source": "codex", "tool": "Bash"}


def arm(bench):
    bench.do(skip=ARM_MS)
    bench.do()


def answers(bench):
    return [(m["conn"], m["ask"], m["verdict"]) for m in bench.said("answer")]


@pytest.fixture
def approve(bench):
    """Where APPROVE is, with request `one` on the screen."""
    bench.show(**ASK, ask="one")
    arm(bench)
    return bench.find("APPROVE")


def test_each_label_gives_its_answer_once_and_again_only_if_it_was_lost(bench, approve):
    assert bench.find("Bash")
    bench.tap(approve)
    bench.tap(approve)
    assert answers(bench) == [(1, "one", "allow")]
    bench.wait(AGAIN_MS + 500)
    bench.tap(bench.find("REJECT"))
    assert answers(bench) == [(1, "one", "deny")]


def test_the_body_the_scene_the_side_button_and_a_swipe_never_answer(bench, approve):
    bench.do(petting=True)
    bench.do(petting=False, button="click")
    for point in ([60, 100], bench.find("Bash"), [151, 205], [240, 170]):
        bench.tap(point)
    for swipe in ([[240, 100], approve], [approve, [240, 100]], [bench.find("REJECT"), approve]):
        bench.do(finger=swipe[0])
        bench.tap(swipe[1])
    assert answers(bench) == []
    bench.tap(approve)
    assert answers(bench) == [(1, "one", "allow")]


def test_a_request_that_changes_under_a_finger_is_not_answered(bench, approve):
    bench.do(finger=approve)
    bench.show(**ASK, ask="two")
    arm(bench)
    bench.do(finger=None)
    bench.show(**ASK, ask="three")
    bench.tap(approve)
    assert answers(bench) == []
    arm(bench)
    bench.do(finger=approve)
    bench.show(**ASK, ask="three", queued=1)
    bench.do(finger=None)
    assert answers(bench) == [(1, "three", "allow")]


def test_a_press_does_not_outlive_its_connection(bench, approve):
    bench.do(finger=approve)
    bench.connect(**ASK, ask="one")
    bench.do(finger=None)
    arm(bench)
    bench.do(finger=approve)
    bench.do(usb=False, skip=500)
    bench.do(finger=None)
    assert answers(bench) == []
    assert bench.find("NO USB POWER")
    assert bench.find("Battery 80%")


def test_a_bare_board_answers_and_sleeps_without_a_body(boot):
    bench = boot("bare")
    bench.connect(**ASK, ask="one")
    arm(bench)
    bench.tap(bench.find("APPROVE"))
    assert answers(bench) == [(1, "one", "allow")]
    bench.show()
    bench.do(button="click")
    assert bench.panel.state["light"] < 20
    assert not bench.reported("head") + bench.reported("leds")


BUTTON = (100, 100)
steps = st.tuples(
    st.sampled_from(["a", "a", "a", "a", "b", None]),
    st.sampled_from([None, BUTTON, BUTTON, (80, 40)]),
    st.sampled_from([20, ARM_MS]),
)


@given(st.lists(steps, min_size=10, max_size=60))
def test_an_answer_is_a_whole_touch_on_a_request_that_was_already_on_show(script):
    controls, now, past = Controls(), 0, []
    for request, finger, elapsed in script:
        now += elapsed
        controls.offer(request)
        if controls.touch(finger, now):
            touch = past[max(n for n, step in enumerate(past) if step[1] is None) + 1 :]
            assert {step[1] for step in touch} == {BUTTON}
            assert {step[0] for step in past if step[2] >= touch[0][2] - ARM_MS} == {request}
            assert request
        controls.drawn(now)
        past.append((request, finger, now))
