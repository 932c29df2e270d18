"""The emulator at sizes, and on output, that its library handles badly."""

import random
import subprocess
import sys

import pytest

from ding.terminal.emulator import Emulator
from ding.terminal.facts import Display
from tests.ding.terminal.test_emulator import DRAWING, SETTINGS


def link(number):
    return b"\x1b]8;id=a%d;http://example.com/%s\x1b\\%s\x1b]8;;\x1b\\" % (
        number,
        b"u" * 1500,
        b"x" * 50,
    )


def test_a_wide_character_cut_on_the_alternate_screen_costs_a_replay_nothing_else():
    session, client = Emulator(Display(20, 4)), Emulator(Display(11, 4))
    session.feed("before\x1b[?1049h\x1b[H日本語日本語\r\nnext".encode())
    session.adopt(Display(11, 4))
    client.feed(session.replay(4))
    assert [line.rstrip() for line in client.screen.lines()] == ["日本語日本", "next", "", ""]
    assert client.screen.cursor == (4, 1)
    client.feed(b"\x1b[?1049l")
    assert client.screen.lines()[0] == "before"


def print_links_on_one_cell():
    session, links = Emulator(Display()), b"".join(map(link, range(700)))
    for _ in range(2):
        assert session.feed(links).shown == links
        session.adopt(Display(1, 1))
        session.feed(links)
        session.replay(1)
        session.adopt(Display(80, 24))


@pytest.mark.slow
def test_links_on_a_screen_of_one_cell_reach_clients_and_crash_nothing():
    program = f"import {__name__} as tests; tests.print_links_on_one_cell()"
    assert subprocess.run([sys.executable, "-c", program], timeout=120).returncode == 0


def test_any_output_amid_resizes_can_be_replayed_and_covered():
    chance = random.Random(1)
    pieces = [*DRAWING, *SETTINGS, link(1), "日本語".encode() * 9, b"\x1b[?47h", b"\x1b[?7l"]
    pieces += [b"\x1b[?40h\x1b[?3h", b"\x1b[?3l"]  # 132 and 80 columns, at the program's wish
    for _ in range(30):
        session = Emulator(Display(20, 6))
        for _ in range(8):
            session.feed(b"".join(chance.choices(pieces, k=5)))
            assert b"hi" in session.cover("hi") + session.uncover()
            session.adopt(Display(chance.randint(1, 100), chance.randint(1, 8)))
            assert session.replay(session.display.rows)
