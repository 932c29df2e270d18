import pytest

from tests.support.delegation import Delegation


@pytest.fixture
def tasks(machine):
    return Delegation(machine)
