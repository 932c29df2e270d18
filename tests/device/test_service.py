import fcntl
import logging
from itertools import pairwise

import pytest
import trio
from trio.testing import MockClock

from petbridge.core.agents import Agent, State
from petbridge.core.requests import Answer, Content
from petbridge.device import port, service
from petbridge.settings.device import Device
from tests.support.device import Cable
from tests.support.waiting import eventually

AGENT = Agent(key="hook:a", name="shop", source="codex", session="api", state=State.WAITING)


@pytest.fixture
def link(machine):
    return machine.root / "ttyACM0"


def start(nursery, context, settings):
    device = service.DeviceService(context, settings)
    context.health.reporters[:] = [device.report]
    nursery.start_soon(device.run)


def device(context):
    return context.health.report()["devices"][0]


async def test_unplug_mid_request_reconnect_and_only_the_new_connection_answers(context, link):
    cable = Cable(link)
    async with trio.open_nursery() as nursery:
        start(nursery, context, Device(port=str(link)))
        await cable.hear(t="show", state="idle")
        assert context.requests.approvers == {"device": 1}
        with context.intake.change() as change:
            change.put(AGENT)
        with context.requests.ask(AGENT, "Bash", Content("rm -rf build")) as request:
            old = await cable.hear(ask=request.id)
            await cable.unplug()
            await eventually(lambda: not context.requests.approvers)
            assert not device(context)["connected"]

            cable = Cable(link)
            await cable.hear(t="hello")
            await cable.stream.send_all(b"ESP-ROM:esp32s3\r\n\xff\0" + b"{" * 2000)
            new = await cable.hear(t="show")
            assert new == old | {"conn": new["conn"], "seq": 1}
            assert (new["name"], new["tool"]) == ("api", "Bash")
            await cable.say(t="answer", conn=old["conn"], ask=old["ask"], verdict="allow")
            await cable.say(t="answer", conn=new["conn"], ask=new["ask"], verdict="deny")
            assert await request.wait() == Answer("deny", "device")
        await cable.hear(t="show", ask="")
        assert context.health.report()["problems"] == []
        nursery.cancel_scope.cancel()
    await cable.hear(t="bye")
    await cable.unplug()
    assert not context.requests.approvers


async def test_an_answer_that_the_agent_did_not_take_is_logged(context, link, caplog):
    cable = Cable(link)
    async with trio.open_nursery() as nursery:
        start(nursery, context, Device(port=str(link)))
        await cable.hear(t="show", state="idle")
        with context.intake.change() as change:
            change.put(AGENT)
        with context.requests.ask(AGENT, "Bash", Content("rm -rf build")) as way:
            shown = await cable.hear(ask=way.id)
            way.lost = "the keyboard came first"
            await cable.say(t="answer", conn=shown["conn"], ask=way.id, verdict="allow")
            await way.wait()
        await eventually(lambda: "the keyboard came first" in caplog.text)
        nursery.cancel_scope.cancel()
    await cable.unplug()


async def test_a_hardware_buddy_answers_a_request(context, link):
    cable = Cable(link)
    async with trio.open_nursery() as nursery:
        start(nursery, context, Device(port=str(link), protocol="buddy"))
        with context.requests.ask(AGENT, "Bash", Content("rm -rf build")) as request:
            snapshot = await cable.hear(waiting=1)
            assert device(context)["connected"]
            await cable.say(cmd="permission", id=snapshot["prompt"]["id"], decision="once")
            assert await request.wait() == Answer("allow", "device")
        assert "prompt" not in await cable.hear(waiting=0)
        nursery.cancel_scope.cancel()
    await cable.unplug()


@pytest.mark.parametrize(
    ("kind", "advice", "longest"),
    [
        ("missing", "no such port", 4),
        ("file", "not a serial port", 300),
        ("locked", "another", 300),
    ],
)
def test_a_port_that_will_not_open_gets_growing_delays_and_one_log_line(
    open_hub, link, caplog, monkeypatch, kind, advice, longest
):
    opened = []

    def open_port(path):
        opened.append((path, trio.current_time()))
        return port.open_port(path)

    async def main():
        context = open_hub()
        if kind == "file":
            link.write_text("mine")
        elif kind == "locked":
            cable = Cable(link)
            fcntl.flock(cable.hub_end, fcntl.LOCK_EX)
        async with trio.open_nursery() as nursery:
            start(nursery, context, Device(port=str(link)))
            await trio.sleep(longest * 5)
            assert advice in context.health.report()["problems"][0]
            nursery.cancel_scope.cancel()
        if kind == "locked":
            await cable.unplug()

    monkeypatch.setattr(service, "open_port", open_port)
    with caplog.at_level(logging.INFO, "petbridge"):
        trio.run(main, clock=MockClock(autojump_threshold=0))
    delays = [later[1] - earlier[1] for earlier, later in pairwise(opened)]
    assert delays == [min(0.25 * 2**n, longest) for n in range(len(delays))]
    assert delays[-2:] == [longest, longest]
    assert {path for path, _ in opened} == {str(link)}
    assert len(caplog.messages) == 1
    assert kind != "file" or link.read_text() == "mine"


async def test_a_write_to_a_device_that_does_not_read_has_a_deadline(link, autojump_clock):
    cable = Cable(link)
    async with port.open_port(str(link)) as opened:
        with pytest.raises(port.PortError, match="stopped reading"):
            await opened.write(b"x" * 1_000_000)
    await cable.unplug()


def test_a_port_that_is_not_a_path_stops_start_up(machine):
    (machine.root / "bad.toml").write_text('[[device]]\nport = "COM3"')
    result = machine.run("run", "--config", machine.root / "bad.toml", check=False)
    assert result.returncode == 1
    assert "petbridge device ls" in result.stderr
