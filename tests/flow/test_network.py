"""macOS denies a launchd agent the local network by failing its connections."""

import errno
import socket
import sys

import pytest
import trio

from petbridge.peers.mqtt.broker import BrokerClient, BrokerLost
from petbridge.settings.fleet import Fleet
from petbridge.sinks.kind import Failed
from tests.sinks.wired import wired_sinks


@pytest.mark.parametrize("platform", ["darwin", "linux"])
async def test_no_route_names_local_network_privacy_on_a_mac(open_hub, monkeypatch, platform):
    def denied(*_, **__):
        raise OSError(errno.EHOSTUNREACH, "No route to host")

    sinks = wired_sinks(open_hub('[[sink]]\nkind = "webhook"\nurl = "http://127.0.0.1:1"'))
    broker = BrokerClient(Fleet(broker="mqtt://127.0.0.1:1"), "id", print)
    monkeypatch.setattr(trio, "open_tcp_stream", denied)
    monkeypatch.setattr(socket, "create_connection", denied)
    monkeypatch.setattr(sys, "platform", platform)
    with pytest.raises(Failed, match="no route to host") as by_sink:
        await sinks.trial(sinks.senders["webhook"])
    with pytest.raises(BrokerLost, match="no route to host") as by_broker:
        async with broker.connected("will", b""):
            pass
    for failure in (by_sink, by_broker):
        assert ("in Terminal" in str(failure.value)) == (platform == "darwin")
