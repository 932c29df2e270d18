"""The near end of one run of `ssh`: calls go out, and only their replies are read.

relay.py describes the line protocol. A reply that matches no open call is dropped.
"""

import itertools
import math
import os
import re
import signal
import subprocess
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

import msgspec
import trio

from ding.file_limit import restore_file_limit
from petbridge.flow.groups import first_cause
from petbridge.peers.ssh import ssh
from petbridge.peers.ssh.relay import GREETING, MAX_LINE, PART, PROTOCOL
from petbridge.settings.hosts import Host

# Time allowed to log in, and perhaps to start the far hub.
GREETING_SECONDS = 45.0
# Silence that ends the link: two missed heartbeats, and well inside the 15 s within which a lost
# host must show as unreachable.
SILENCE = 12.0
CALL_SECONDS = 10.0
# A call that has not reached the far side this long after it was made is refused there.
ARRIVAL_SECONDS = 5.0
MAX_CALLS = 128
# Rate limit on the far side, in items. Each line, each 16 KiB and each reported object is one.
ITEMS_A_SECOND = 500
BURST = 5000

_PING_SECONDS = 3.0
_MAX_NOISE = 64 * 1024
_REPLY = re.compile(rb"(\d{1,15}) (0|[2-5]\d\d) (\d{1,12}\.\d{3}) ")

# Called with each line of a streamed reply. Returns how many items the line held.
Reader = Callable[[bytes], int]


class LinkLost(Exception):
    """The link failed. The message is the cause, as a sentence that starts in lower case."""

    # True if the server refused the login.
    refused = False


class FarReply(NamedTuple):
    status: int
    body: bytes


@dataclass
class _Call:
    reader: Reader | None
    reply: FarReply | None = None
    ended: trio.Event = field(default_factory=trio.Event)


class Connection:
    def __init__(self, host: Host, process: trio.Process) -> None:
        self._host, self._process = host, process
        self._calls: dict[int, _Call] = {}
        self._ids = itertools.count(1)
        self._outgoing, self._unsent = trio.open_memory_channel[bytes](2 * MAX_CALLS)
        self._buffer = bytearray()
        self._errors = b""
        self._errors_ended = trio.Event()
        self._closed = False
        self._last_sent = trio.current_time()
        # The far clock minus ours, estimated from the quickest reply so far.
        self._offset = -math.inf
        # When the rate limit will allow a full burst again.
        self._paid_until = -math.inf

    async def call(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        seconds: float = CALL_SECONDS,
        reader: Reader | None = None,
    ) -> FarReply:
        """Raises LinkLost, after which the call may or may not have been carried out."""
        if self._closed or len(self._calls) >= MAX_CALLS:
            raise LinkLost("the link closed." if self._closed else "too many calls are waiting.")
        id, call = next(self._ids), _Call(reader)
        text = "" if body is None else msgspec.json.encode(body).decode()
        by = trio.current_time() + self._offset + ARRIVAL_SECONDS + len(text) / 50_000
        self._calls[id] = call
        try:
            # JSON has no infinity, so before the first reply `by` goes as null.
            self._send({"id": id, "method": method, "path": path, "body": text, "by": by})
            with trio.move_on_after(seconds + len(text) / 50_000):
                await call.ended.wait()
        finally:
            if self._calls.pop(id, None):
                self._send({"cancel": id})
        if call.reply is None:
            raise LinkLost("the link closed." if self._closed else f"no reply in {seconds:g} s.")
        return call.reply

    def close(self) -> None:
        self._closed = True
        for call in self._calls.values():
            call.ended.set()

    async def greet(self) -> None:
        noise = 0
        with trio.move_on_after(GREETING_SECONDS):
            while not (line := await self._line(math.inf)).startswith(GREETING):
                if (noise := noise + len(line) + 1) > _MAX_NOISE:
                    raise LinkLost(f"`{self._host.command}` there does not answer as petbridge.")
            if line.removeprefix(GREETING).split()[:1] != [b"%d" % PROTOCOL]:
                raise LinkLost(
                    "the petbridge there is of another release. Install the same one on both "
                    "hosts, and restart their hubs."
                )
            return
        raise LinkLost(f"no answer within {GREETING_SECONDS:g} s.")

    async def read_replies(self) -> NoReturn:
        while True:
            line = await self._line(SILENCE)
            if not (head := _REPLY.match(line)):
                raise LinkLost("it sent something that is not a reply.")
            id, status, body = int(head[1]), int(head[2]), line[head.end() :]
            self._offset = max(self._offset, float(head[3]) - trio.current_time())
            items = 1 + len(line) // 16384
            if (call := self._calls.get(id)) and status != PART:
                call.reply = FarReply(status, body)
                self._calls.pop(id).ended.set()
            elif call and call.reader:
                items += call.reader(body)
            await self._pay_for(items)

    async def write_calls(self) -> None:
        assert self._process.stdin
        # If the pipe breaks, the task that reads from `ssh` reports the cause.
        with suppress(trio.BrokenResourceError):
            async for line in self._unsent:
                await self._process.stdin.send_all(line)

    async def keep_errors(self) -> None:
        assert self._process.stderr
        async for data in self._process.stderr:
            self._errors = (self._errors + data)[-4096:]
            await self._pay_for(1 + len(data) // 16384)
        self._errors_ended.set()

    def _send(self, message: dict[str, object]) -> None:
        # A full queue means that the link has stalled. Drop the line: each call times out by
        # itself.
        with suppress(trio.WouldBlock):
            self._outgoing.send_nowait(msgspec.json.encode(message) + b"\n")
        self._last_sent = trio.current_time()

    async def _pay_for(self, items: int) -> None:
        """Read more slowly from a far side over its rate limit, so it cannot starve the hub."""
        self._paid_until = max(self._paid_until, trio.current_time()) + items / ITEMS_A_SECOND
        await trio.sleep_until(self._paid_until - BURST / ITEMS_A_SECOND)

    async def _line(self, silence: float) -> bytes:
        assert self._process.stdout
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            if (searched := len(self._buffer)) > MAX_LINE:
                raise LinkLost(f"it sent a line of over {MAX_LINE >> 20} MiB.")
            with trio.move_on_after(silence) as waiting:
                data = await self._process.stdout.receive_some()
            if waiting.cancelled_caught:
                raise LinkLost(f"it has been silent for {silence:g} s.")
            if not data:
                raise await self._why_it_ended()
            self._buffer += data
            # Ping when a heartbeat arrives, so that an idle link wakes the hub once and not twice.
            if trio.current_time() > self._last_sent + _PING_SECONDS:
                self._send({})
        line = bytes(self._buffer[:end])
        del self._buffer[: end + 1]
        return line

    async def _why_it_ended(self) -> LinkLost:
        with trio.move_on_after(2):
            await self._process.wait()
            await self._errors_ended.wait()
        errors = self._errors.decode(errors="replace")
        lost = LinkLost(ssh.cause_of(self._host, self._process.returncode, errors))
        lost.refused = ssh.was_refused(errors)
        return lost


@asynccontextmanager
async def connect(host: Host, *, start: bool = False) -> AsyncIterator[Connection]:
    """Stay connected to `host` during the block. With `start`, even a stopped far hub starts.

    Raises LinkLost, on entry or at any time during the block.
    """
    process = await _run_ssh(host, ["link", "--start"] if start else ["link"])
    connection = Connection(host, process)
    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(connection.keep_errors)
            nursery.start_soon(connection.write_calls)
            await connection.greet()
            nursery.start_soon(connection.read_replies)
            yield connection
            nursery.cancel_scope.cancel()
    except ExceptionGroup as group:
        raise first_cause(group.split(LinkLost)[1] or group) from None
    finally:
        connection.close()
        with trio.CancelScope(shield=True):
            await _end(process)


async def _run_ssh(host: Host, words: list[str]) -> trio.Process:
    try:
        # In a session of its own, `ssh` has no terminal on which to prompt the user.
        return await trio.lowlevel.open_process(
            ssh.command_line(host, words),
            executable=ssh.PROGRAM,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=ssh.environment(),
            start_new_session=True,
            preexec_fn=restore_file_limit,
        )
    except OSError as error:
        raise LinkLost(f"cannot run `ssh` ({error.strerror}). Install OpenSSH's client.") from None


async def _end(process: trio.Process) -> None:
    if process.returncode is None:
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)  # Also kills any ProxyCommand.
    await process.wait()
    for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
        await pipe.aclose()
