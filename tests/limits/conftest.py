"""Each stated limit, at its edge and far beyond, in programs whose memory is capped.

The cap on time is the one that every command and wait has: see tests/support/waiting.py.
"""

import pytest


@pytest.fixture(autouse=True)
def _capped(machine):
    machine.cap_memory(512)
