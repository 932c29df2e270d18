"""How long a launched agent's first prompt waits for its best channel."""

from types import SimpleNamespace

import pytest
import trio

from ding.session.info import SessionInfo
from petbridge.connectors import registry
from petbridge.connectors.channel import Delivery
from petbridge.turns.reach import Reach
from petbridge.witness.arrival import Origin
from petbridge.witness.record import AgentRecord


@pytest.mark.parametrize(
    ("has_companion", "age", "channels"),
    [
        (True, 0, ["app-server", "keys"]),
        (False, 0, ["keys", "keys"]),
        # As after a restart of the hub: its channel has had its time.
        (True, 3600, ["keys", "keys"]),
    ],
)
async def test_keys_wait_for_a_slow_codex_only_if_its_session_has_an_app_server(
    tmp_path, autojump_clock, has_companion, age, channels
):
    kinds = registry.find("codex").channels()
    unconnected = SimpleNamespace(now=lambda: age, kinds=lambda _: kinds, of=lambda _: [])
    origin = Origin(session="api")
    record = AgentRecord(key="k", name="api", source="codex", first=0, seen=0, origin=origin)
    reach = Reach(tmp_path, unconnected, record)
    reach.update(record, SessionInfo("api", (), "", "", "", 1, 0, has_companion=has_companion))
    for channel in channels:
        await trio.sleep(15)
        assert reach.choose(Delivery("", "go", is_prompt=True)).channel == channel
