import pytest

from tests.support.reaching import Reaching


@pytest.fixture
def reach(machine, start_inner_hub):
    """Starts a hub in this process, for a real agent."""
    return lambda agent: Reaching(machine, agent, start_inner_hub)
