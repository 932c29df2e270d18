"""Keys that carry a digest reach the screen that the person saw, or nothing."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from ding.errors import UserError
from ding.session import choosing, control, screens, wire
from ding.session.digest import ScreenDigest
from ding.terminal.emulator import Emulator
from ding.terminal.facts import Display
from ding.terminal.runs import Run
from ding.terminal.styled import styled_rows
from tests.support.waiting import wait_until

CLEAR = "\x1b[H\x1b[2J"
DIALOG = CLEAR + "Run rm build1?\r\n❯ 1. Yes\r\n  2. No"
ENTER = [("key", "return")]


def digests(*screens_in_turn, view="dialog"):
    emulator = Emulator(Display(60, 6))
    digest, found = ScreenDigest(emulator), []
    for text in screens_in_turn:
        for report in emulator.feed((CLEAR + text).encode()).reports:
            emulator.reports.follow(report, 0)
        found.append(digest.current(view))
    return found


def test_rows_keep_their_colours_and_effects():
    emulator = Emulator(Display(12, 3))
    emulator.feed("\x1b[1;31mhi\x1b[0m \x1b[7;48;2;1;2;3m小\x1b[0m\x1b[2;9H\x1b[44m\x1b[K".encode())
    assert styled_rows(emulator.screen) == (
        (Run("hi", 1, None, ("bold",)), Run(" "), Run("小", None, "#010203", ("inverse",))),
        (Run(" " * 8), Run(" " * 4, bg=4)),
        (),
    )


@pytest.mark.parametrize(
    "frames",
    [
        ("⠋ Waiting", "⠙ Waiting"),
        ("✻ Thinking (59s)", "· \x1b[31mThink\x1b[0ming (1m 0s)"),
        ("● Bash(ls)", "  Bash(ls)"),
        ("Proceed? 12:59:59", "Proceed? 13:00:00"),
        ("Loading |", "Loading /"),
    ],
)
def test_spinners_and_clocks_keep_the_digest(frames):
    assert len(set(digests(*frames))) == 1


@pytest.mark.parametrize(
    "frames",
    [
        ("rm build1", "rm build2"),
        ("rm logs/5m", "rm logs/9m"),
        ("rm a b", "rm ab"),
        ("⠋ rm a (1s)", "⠙ rm b (2s)"),
        ("\x1b[44mOnce\x1b[0m Always", "Once \x1b[44mAlways\x1b[0m"),
        ("│ ● Yes\r\n│   No", "│   Yes\r\n│ ● No"),
        ("Run it?", "Running", "Run it?"),
        ("Run it?\x1b]7501;state=blocked\a", "\x1b]7501;state=working\aRun it?"),
    ],
)
def test_any_other_change_makes_a_digest_that_was_never_used(frames):
    assert len(set(digests(*frames))) == len(frames)


def test_a_reply_that_streams_does_not_stop_escape():
    assert len(set(digests("one", "one two", view="working"))) == 1


def test_keys_are_typed_once_and_only_on_the_screen_that_was_seen(puppet, machine):
    program = puppet()
    program.print(DIALOG)
    first = screens.look(machine.state, "a")
    assert (first.lines()[1], first.view) == ("❯ 1. Yes", "dialog")

    # Answered some other way, and asked again.
    program.print(CLEAR + "Running")
    program.print(DIALOG)
    with pytest.raises(control.ScreenChanged):
        screens.press(machine.state, "a", first.digest, ENTER)

    digest = screens.look(machine.state, "a").digest
    for bad in (("key", "retrun"), ("text", "y\r")):
        with pytest.raises(UserError, match=r"no key|control characters"):
            screens.press(machine.state, "a", digest, [("text", "x"), bad])
    after = screens.press(machine.state, "a", digest, [("key", "down"), *ENTER])
    with pytest.raises(control.ScreenChanged):
        screens.press(machine.state, "a", digest, ENTER)

    # Someone at the keyboard is first, and the program has not redrawn yet.
    program.send("2")
    with pytest.raises(control.ScreenChanged):
        screens.press(machine.state, "a", after.digest, ENTER)
    program.wait_to_hear(b"\x1b[B\r2")


def test_a_dialog_that_is_half_redrawn_is_still_the_same_dialog(puppet, machine):
    program = puppet()
    program.print(DIALOG)
    before = screens.look(machine.state, "a")
    program.write(f"\x1b[?2026h{CLEAR}Run".encode())
    wait_until(lambda: control.peek(machine.state, "a").strip() == "Run")
    program.host.send(wire.Look())
    control.peek(machine.state, "a")
    program.write(f"{DIALOG}\x1b[?2026l".encode())
    assert program.host.ask(wire.Describe(), wire.Snapshot) == before


@pytest.mark.slow
def test_a_frame_that_never_ends_is_read_as_it_stands(puppet, machine):
    puppet().print(f"\x1b[?2026h{DIALOG}")
    assert screens.look(machine.state, "a").view == "dialog"


def test_other_output_is_not_taken_for_a_move_of_the_mark(puppet, machine, monkeypatch):
    program, looks, look = puppet(), [], screens.look
    program.print(DIALOG)
    identity = choosing.dialog_in(look(machine.state, "a")).identity
    monkeypatch.setattr(screens, "look", lambda *place: looks.append(place) or look(*place))
    monkeypatch.setattr(choosing, "IGNORED_AFTER", 60)
    monkeypatch.setattr(choosing, "PATIENCE", 60)
    with ThreadPoolExecutor(1) as pool:
        chosen = pool.submit(choosing.choose, machine.state, "a", identity, 1)
        program.wait_to_hear(b"\x1b[B")
        program.print(DIALOG)
        seen = len(looks)
        wait_until(lambda: len(looks) > seen + 2)
        program.print(CLEAR + "Run rm build1?\r\n  1. Yes\r\n❯ 2. No")
        chosen.result()
    program.wait_to_hear(b"\x1b[B\r")
