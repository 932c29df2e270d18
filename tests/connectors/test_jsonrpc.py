import contextlib
import json

import pytest
import trio
import trio.testing
from hypothesis import given, settings
from hypothesis import strategies as st

from petbridge.connectors import jsonrpc
from petbridge.connectors.jsonrpc import Closed, Peer, RpcError


class Other:
    """The far end, as raw lines."""

    def __init__(self, stream):
        self.stream = stream
        self._buffer = b""

    async def say(self, **message):
        await self.stream.send_all(json.dumps(message).encode() + b"\n")

    async def hear(self):
        while b"\n" not in self._buffer:
            self._buffer += await self.stream.receive_some()
        line, _, self._buffer = self._buffer.partition(b"\n")
        return json.loads(line)


@contextlib.asynccontextmanager
async def talking(pair=trio.testing.memory_stream_pair, **options):
    near, far = pair()
    peer = Peer(near, **options)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(peer.run)
        yield peer, Other(far), nursery
        nursery.cancel_scope.cancel()


async def test_the_same_id_in_both_directions_is_two_requests():
    async def ask_back(method, params):
        return await peer.request("inner")

    async with talking(on_request=ask_back, sends_jsonrpc_key=False) as (peer, other, _):
        await other.say(id=1, method="outer")
        assert await other.hear() == {"id": 1, "method": "inner"}
        await other.say(id=1, result=None)
        assert await other.hear() == {"id": 1, "result": None}


@pytest.mark.parametrize(
    ("raised", "code"), [(RpcError(7, "no"), 7), (KeyError("bug"), jsonrpc.INTERNAL_ERROR)]
)
async def test_a_failing_handler_costs_only_its_own_request(raised, code, nursery):
    async def answer(method, params):
        if method == "fail":
            raise raised
        return params

    near, far = trio.testing.memory_stream_pair()
    client = Peer(near)
    nursery.start_soon(client.run)
    nursery.start_soon(Peer(far, on_request=answer).run)
    with pytest.raises(RpcError) as caught:
        await client.request("fail")
    assert caught.value.code == code
    assert await client.request("echo", ["é"]) == ["é"]


async def test_closing_fails_open_and_later_requests():
    async def ask():
        with pytest.raises(Closed):
            await peer.request("never")
        failed.set()

    failed = trio.Event()
    async with talking() as (peer, other, nursery):
        nursery.start_soon(ask)
        await other.hear()
        await other.stream.aclose()
        await failed.wait()
        await ask()


async def test_too_many_open_requests_are_refused_until_one_is_abandoned():
    async def answer(method, params):
        return "done" if method == "quick" else await trio.sleep_forever()

    async with talking(on_request=answer) as (peer, other, _):
        for id in range(jsonrpc.MAX_CONCURRENT + 1):
            await other.say(id=id, method="slow")
        refusal = await other.hear()
        assert refusal["id"] == jsonrpc.MAX_CONCURRENT
        assert "open at once" in refusal["error"]["message"]
        peer.abandon(0)
        await trio.testing.wait_all_tasks_blocked()
        await other.say(id="a", method="quick")
        assert await other.hear() == {"jsonrpc": "2.0", "id": "a", "result": "done"}


async def test_a_cancelled_sender_leaves_no_half_line(autojump_clock):
    async with talking(trio.testing.lockstep_stream_pair) as (peer, other, nursery):
        with trio.move_on_after(1):
            await peer.request("big", "x" * 1000)
        nursery.start_soon(peer.notify, "next")
        assert [(await other.hear())["method"] for _ in range(2)] == ["big", "next"]


@settings(max_examples=15)
@given(st.integers(1, 6000))
def test_garbage_is_reported_and_reading_goes_on_however_the_bytes_are_split(size):
    data = b"\n".join(
        [
            b'\xef\xbb\xbf{"method": "first"}\r',
            b"",
            b"Starting up...",
            b"[1]",
            b"{}",
            b'{"method": "\xff"}',
            b'{"method": "x", "params": ' + b"[" * 4000,
            b'{"method": "' + b"long" * 2000 + b'"}',
            rb'{"method": "half \ud83d"}',
            b'{"id": 9, "result": "nobody asked"}',
            '{"method": "l\N{LATIN SMALL LETTER A WITH GRAVE}st"}'.encode(),
        ]
    )
    seen = []

    async def note(method, params):
        seen.append(method)

    async def complain(garbage):
        seen.append(garbage.code)

    async def main():
        near, far = trio.testing.lockstep_stream_pair()
        peer = Peer(near, on_notification=note, on_garbage=complain, max_line=5000)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(peer.run)
            for start in range(0, len(data), size):
                await far.send_all(data[start : start + size])
            await far.send_eof()

    trio.run(main)
    assert seen == ["first", -32700, -32600, -32600, -32700, -32700, -32600, "half \ufffd", "làst"]


async def goes_idle(peer):
    with trio.move_on_after(1000):
        await peer.run(idle=20)
    return peer.went_idle


async def test_a_peer_goes_idle_once_its_replies_are_written(autojump_clock):
    near, far = trio.testing.memory_stream_pair()
    await Other(far).say(id=1, method="anything")
    assert await goes_idle(Peer(near))
    assert (trio.current_time(), (await Other(far).hear())["id"]) == (20, 1)


async def test_a_peer_whose_other_end_closes_has_not_gone_idle(autojump_clock):
    near, far = trio.testing.memory_stream_pair()
    await far.aclose()
    assert not await goes_idle(Peer(near))


@pytest.mark.parametrize("start", [b'{"id": 1,', b"x" * 200])
async def test_a_peer_does_not_go_idle_in_the_middle_of_a_line(autojump_clock, start):
    near, far = trio.testing.memory_stream_pair()
    await far.send_all(start)
    assert not await goes_idle(Peer(near, max_line=100))


async def test_a_peer_does_not_go_idle_while_it_works_on_a_request(autojump_clock):
    async def work(method, params):
        await trio.sleep_forever()

    near, far = trio.testing.memory_stream_pair()
    await Other(far).say(id=1, method="slow")
    assert not await goes_idle(Peer(near, on_request=work))


async def test_a_peer_does_not_go_idle_while_its_reply_is_unread(autojump_clock):
    near, far = trio.testing.lockstep_stream_pair()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(lambda: Other(far).say(id=1, method="anything"))
        assert not await goes_idle(Peer(near))
