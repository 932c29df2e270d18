import socket
from itertools import takewhile

import pytest
import trio

from petbridge.core.access import Scope
from petbridge.flow.board import MAX_BACKLOG
from petbridge.web import connection, server, stream
from petbridge.web.dispatch import Dispatcher
from petbridge.web.routes import Routes


def until_ready(frames):
    return list(takewhile(lambda frame: frame[0] != "ready", frames))


def test_it_opens_with_recent_history_and_sends_each_item_once(hub):
    hub.post("/events", [{"status": "error", "message": str(n)} for n in range(30)])
    with hub.stream(client=hub.tcp) as frames:
        opening = [(name, data["message"]) for name, data, _ in until_ready(frames)]
        assert opening[:20] == [("message", str(n)) for n in range(10, 30)]
        assert opening[20:] == [("notification", str(n)) for n in range(25, 30)]
        hub.post("/events", {"status": "completed"})
        hub.post("/events", {"status": "other"})
        assert [next(frames)[0] for _ in range(4)] == [
            "message",
            "notification",
            "agent",
            "message",
        ]


def test_it_resumes_with_no_gap_across_a_crash(machine, hub):
    with hub.stream() as frames:
        last_id = next(frames)[2]
    hub.post("/events", [{"status": "error", "message": str(n)} for n in range(300)])
    hub.post(f"/notifications/{hub.unread()[0]['id']}/ack")
    hub.kill()
    hub = machine.start_hub()
    with hub.stream(headers={"last-event-id": last_id}) as frames:
        hub.post("/events", {"message": "live"})
        seen = []
        for name, data, id in frames:
            seen += [] if name == "ready" else [(name, int(id))]
            if data.get("message") == "live":
                break
    assert [id for _, id in seen] == list(range(1, 603))
    assert [name for name, _ in seen] == ["message", "notification"] * 300 + ["cleared", "message"]
    with hub.stream(headers={"last-event-id": "an-old-uuid"}) as frames:
        assert len(until_ready(frames)) == 25


async def test_it_lives_past_a_minute_on_keep_alives(context, nursery, autojump_clock):
    chunks = []

    async def send(message):
        chunks.append(message.get("body"))

    scope = {"type": "http", "http_version": "1.1", "scheme": "http", "method": "GET"}
    scope |= {"path": "/stream", "query_string": b"", "headers": [(b"host", b"localhost")]}
    to_app, from_client = trio.open_memory_channel(1)
    to_app.send_nowait({"type": "http.request", "body": b""})
    dispatcher = Dispatcher(context, stream.routes(context))
    nursery.start_soon(
        dispatcher,
        scope | {"state": {"on_socket": False, "from_owner": True}},
        from_client.receive,
        send,
    )
    await trio.sleep(605)
    context.intake.post([{"message": "still here"}])
    await trio.sleep(1)
    assert chunks.count(b": keep-alive\n\n") == 40
    assert b"still here" in chunks[-1]


async def test_a_subscriber_that_stops_reading_is_cut_off(context, nursery, monkeypatch):
    monkeypatch.setattr(connection, "WRITE_TIMEOUT", 0.2)
    path = context.home / "hub.sock"
    with server.listen_unix(path) as listener, trio.socket.socket(socket.AF_UNIX) as stalled:
        nursery.start_soon(server.serve, Dispatcher(context, stream.routes(context)), listener)
        arrived = context.requests.approvers_changed.next()
        await stalled.connect(str(path))
        await stalled.send(b"GET /stream?approver=top HTTP/1.1\r\nHost: localhost\r\n\r\n")
        await arrived.wait()
        left = context.requests.approvers_changed.next()
        context.intake.post([{"message": "x" * 500}] * 1000)
        await left.wait()
        assert not context.requests.approvers


@pytest.mark.parametrize("said", [b"", b"GET /", b"GET /none HTTP/1.1\r\nHost: localhost\r\n\r\n"])
async def test_an_idle_connection_is_closed(context, nursery, monkeypatch, said):
    monkeypatch.setattr(connection, "IDLE_TIMEOUT", 1)
    path = context.home / "hub.sock"
    with server.listen_unix(path) as listener:
        nursery.start_soon(server.serve, Dispatcher(context, []), listener)
        async with await trio.open_unix_socket(path) as client:
            await client.send_all(said)
            heard = b"".join([part async for part in client])
    assert (b"not_found" in heard) == said.endswith(b"\r\n")


async def test_a_subscriber_s_backlog_is_bounded(context):
    with context.board.subscribe() as updates:
        for _ in range(MAX_BACKLOG + 50):
            context.intake.post([{}])
        assert len([update async for update in updates]) == MAX_BACKLOG


async def test_a_request_in_flight_when_the_hub_stops_is_dropped_and_not_answered(context):
    routes, arrived = Routes(), trio.Semaphore(0)

    @routes.post("/slow", Scope.ANYONE, fast=True)
    async def slow():
        arrived.release()
        await trio.sleep_forever()

    path = context.home / "hub.sock"
    # Several times, since Trio runs the tasks that it cancels together in either order.
    for _ in range(20):
        with server.listen_unix(path) as listener:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(server.serve, Dispatcher(context, routes), listener)
                client = await trio.open_unix_socket(path)
                await client.send_all(b"POST /slow HTTP/1.1\r\nHost: localhost\r\n\r\n")
                await arrived.acquire()
                nursery.cancel_scope.cancel()
        async with client:
            assert await client.receive_some() == b""
