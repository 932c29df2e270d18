"""Taking an expected error out of a nursery's group."""

import pytest

from petbridge.flow.groups import ungrouped


def test_an_expected_error_comes_out_of_its_group_however_deep():
    with pytest.raises(KeyError, match="first"), ungrouped(KeyError, OSError):
        raise ExceptionGroup("", [ExceptionGroup("", [KeyError("first")]), OSError()])


def test_an_unexpected_error_is_not_hidden_behind_an_expected_one():
    group = ExceptionGroup("", [KeyError(), ValueError()])
    with pytest.raises(ExceptionGroup) as raised, ungrouped(KeyError):
        raise group
    assert raised.value is group
