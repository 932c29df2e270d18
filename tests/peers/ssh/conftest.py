import contextlib

import pytest

from tests.support.hosts import Pair


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def pair(machine, stack):
    return Pair(machine, stack)
