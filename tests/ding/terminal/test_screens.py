"""Screens captured from the real programs, as `screens/PROFILE.WHAT.COLUMNS.VIEW.ans`.

Each is a 30-row `Screen.paint()`, then the cursor's place and whether it is hidden. `cat` shows it.
"""

from pathlib import Path

import pytest

from ding.terminal.screen import Screen
from ding.terminal.view import read_screen
from petbridge.connectors.registry import find

SCREENS = sorted(Path(__file__).with_name("screens").iterdir())


@pytest.mark.parametrize("file", SCREENS, ids=lambda file: file.stem)
def test_a_real_screen_is_read_as_its_name_says(file):
    vendor, _, columns, view = file.stem.split(".")
    screen = Screen(int(columns), 30)
    screen.feed(file.read_bytes())
    assert read_screen(screen, find(vendor).profile()).view == view
