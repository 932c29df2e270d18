import os
import subprocess

import pytest

from firmware.companion.power import BRIGHT, DIM, REPORT_MS, SLEEP_AFTER_MS
from petbridge.settings.bundled import bundled
from tests.support.device import micropython

pytestmark = pytest.mark.slow


def light(bench):
    return bench.panel.state["light"]


def fall_asleep(bench):
    bench.do(button="click")
    bench.wait(1000)
    assert light(bench) == DIM


def test_each_scene_has_its_own_sound_lights_and_movement(bench):
    causes = [
        lambda s=s: bench.show(state=s) for s in ("working", "waiting", "done", "error", "idle")
    ]
    causes += [lambda: bench.do(skip=16_000), lambda: bench.do(usb=False, skip=500)]
    causes += [lambda: bench.do(button="click")]
    performances = []
    for cause in causes:
        bench.reports.clear()
        cause()
        bench.wait(2500)
        performances.append([bench.reported(kind) for kind in ("tone", "leds", "head")])
    for kind in zip(*performances, strict=True):
        assert all(kind)
        assert len(set(map(str, kind))) == 8


def test_a_second_agent_that_finishes_is_heard_but_a_heartbeat_is_not(bench):
    heard = []
    for others in (0, 0, 1, 0):
        bench.reports.clear()
        bench.show(state="done", rest=(0, 0, others, 0, 0))
        bench.wait(2500)
        heard.append(bool(bench.reported("tone")))
    assert heard == [True, False, True, False]


def test_the_head_is_clamped():
    firmware = bundled("firmware")
    script = (
        "import sys, clock; sys.modules['time'] = clock; from companion.board import Board\n"
        "b = Board(); b.power_motors(True); clock.skipped_ms = 999; b.hold_head()\n"
        "b.move_head(500, 500); b.move_head(-500, -500)"
    )
    moves = subprocess.check_output(
        [micropython(), "-c", script, "0", "1"],
        env=os.environ | {"MICROPYPATH": f"{firmware}:{firmware}/sim"},
        text=True,
    ).splitlines()
    assert moves[2::2] == ['{"head": [30, 28]}', '{"head": [-30, 2]}']


@pytest.mark.parametrize("view", [{"state": "waiting"}, {"state": "done", "rest": (0, 0, 0, 1, 0)}])
def test_the_screen_stays_awake_while_any_work_runs_and_sleeps_after(bench, view):
    bench.show(**view)
    bench.wait(SLEEP_AFTER_MS + 30_000, 15_000, heartbeat=True)
    assert bench.reported("light") == [BRIGHT]
    bench.show(state="done")
    bench.wait(SLEEP_AFTER_MS + 30_000, 15_000, heartbeat=True)
    assert light(bench) == DIM
    assert bench.find("ASLEEP")


def test_work_an_ending_a_touch_and_the_button_wake_it_but_the_body_does_not(bench):
    wakers = [lambda: bench.tap([9, 9]), lambda: bench.do(button="click")]
    wakers += [lambda: bench.show(state="error"), lambda: bench.show(state="working")]
    for wake in wakers:
        fall_asleep(bench)
        bench.do(petting=True)
        bench.do(petting=False)
        bench.show()
        assert (light(bench), bench.panel.state["motors"]) == (DIM, False)
        wake()
        assert (light(bench), bench.panel.state["motors"]) == (BRIGHT, True)
        bench.wait(1000)


def test_the_side_button_dims_it_amid_work_until_there_is_news(bench):
    views = [{"state": "working"}, {"state": "working", "rest": (0, 0, 0, 1, 0)}]
    views += [{"state": "waiting", "ask": ask, "tool": "Bash"} for ask in ("one", "two")]
    for view in views:
        bench.show(**view)
        bench.wait(1000)
        assert light(bench) == BRIGHT
        fall_asleep(bench)
        bench.show(**view)
        assert light(bench) == DIM


def test_sleep_waits_for_the_head_to_report_that_it_is_down(bench):
    bench.wait(1000)
    bench.do(broken=["jammed"], button="click")
    bench.wait(REPORT_MS - 1000)
    assert (light(bench), bench.panel.state["motors"]) == (BRIGHT, True)
    bench.do(broken=[])
    assert (light(bench), bench.panel.state["motors"]) == (DIM, False)


def test_a_head_that_never_reports_is_an_error_and_not_sleep(bench):
    bench.wait(1000)
    bench.do(broken=["jammed"], button="click")
    bench.wait(REPORT_MS + 2000)
    assert (light(bench), bench.panel.state["motors"]) == (BRIGHT, False)
    assert bench.find("Head: no report")
    assert bench.find("READY")


def test_nothing_can_be_answered_until_the_screen_reports_that_it_is_lit(bench):
    fall_asleep(bench)
    bench.do(broken=["screen"])
    bench.show(state="waiting", ask="one", tool="Bash")
    bench.wait(REPORT_MS + 2000)
    bench.tap(bench.find("APPROVE"))
    assert not bench.said("answer")
    assert bench.panel.state["motors"] is False
    bench.do(broken=[])
    bench.wait(1500)
    bench.tap(bench.find("APPROVE"))
    assert bench.said("answer")


def test_a_body_that_fails_leaves_the_rest_working(bench):
    bench.do(broken=["servos", "leds"])
    bench.show(state="waiting", ask="one", tool="Bash")
    bench.wait(1500)
    assert bench.find("LEDs")
    bench.tap(bench.find("APPROVE"))
    assert bench.said("answer")


def shut_down(bench, broken):
    bench.do(broken=broken, button="hold")
    while not bench.reported("off"):
        bench.do(skip=1000, button="hold")
    assert bench.process.wait() == 0
    assert bench.reported("off") == [True]
    assert bench.said() == [{"t": "reset"}]
    assert bench.panel.state["motors"] is False


def test_a_long_press_parks_darkens_and_cuts_the_power(bench, tmp_path):
    shut_down(bench, [])
    assert [bench.panel.state[part] for part in ("light", "leds", "head")] == [0, 0, [0, 3]]
    assert not list(tmp_path.iterdir())


def test_a_failing_shutdown_still_cuts_the_power_and_shows_its_first_error_next_time(bench, boot):
    bench.wait(1000)
    shut_down(bench, ["jammed", "screen"])
    again = boot()
    assert again.find("Head: no report")
    again.tap([9, 9])
    assert not again.find("Head: no report")
    assert not boot().find("Head: no report")
