import pytest

from tests.support.shop import Shop
from tests.support.small_claude import SmallClaude


@pytest.fixture
def claude(machine):
    """A hub that a command starts takes a free port."""
    machine.env["PET_BRIDGE_PORT"] = "0"
    return SmallClaude(machine)


@pytest.fixture
def shop(machine, claude):
    return Shop(machine, claude)
