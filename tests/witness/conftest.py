import pytest

from petbridge.connectors import script
from petbridge.connectors.install.setup import Setup
from tests.witness.fake_agent import FakeAgent


@pytest.fixture
def fake_agent(machine):
    script.install(machine.state)
    return lambda **options: FakeAgent(machine, Setup(machine.state), **options)
