import time

import pytest

from ding.errors import UserError
from petbridge.client.spool import Spool


def test_order_survives_a_clock_that_is_set_back(tmp_path, monkeypatch):
    spool = Spool(tmp_path / "spool")
    spool.add("event", 1)
    monkeypatch.setattr(time, "time_ns", lambda: 5)
    spool.add("hook", 2)
    assert [(item.kind, item.body) for item in spool] == [("event", 1), ("hook", 2)]


def test_a_full_spool_gives_up_old_hooks_and_never_an_event(tmp_path):
    spool = Spool(tmp_path, limit=2)
    for kind, body in [("event", 1), ("hook", 2), ("hook", 3), ("event", 4)]:
        spool.add(kind, body)
    with pytest.raises(UserError, match="Start the hub"):
        spool.add("event", 5)
    assert [item.body for item in spool] == [1, 4]
