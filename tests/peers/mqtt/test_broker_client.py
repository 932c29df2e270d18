import pytest
import trio

from petbridge.peers.mqtt.broker import BrokerClient, BrokerLost
from petbridge.settings.fleet import Fleet
from tests.support.broker import Broker


async def test_a_loss_with_a_write_pending_is_only_a_lost_link(machine):
    broker = Broker(machine)
    link = BrokerClient(Fleet(broker=f"mqtt://127.0.0.1:{broker.port}"), "hub", lambda *_: None)
    with pytest.RaisesGroup(BrokerLost):
        async with link.connected("will", b""):
            broker.kill()
            link.subscribe(["anything"])
            # As when the reader runs just before the writer: paho closes the socket.
            link._client.loop_read()
            await trio.sleep_forever()
