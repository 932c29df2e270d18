"""A short run of `scripts/soak worktrees`."""

import pytest

from scripts.soaks.worktrees import soak


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_nothing_is_lost_and_nothing_arrives_twice_whenever_the_hub_is_killed(machine):
    assert soak(machine, kills=8, seed=0)["merges"] > 0
