"""A serial port that raises every failure as a PortError, whose message says what to do."""

import errno
import termios
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

import trio
from trio_serial import SerialStream
from trio_serial.abstract import AbstractSerialStream

WRITE_DEADLINE = 2.0

MISSING = "no such port; plug the device in, or find its port with `petbridge device ls`"
_CAUSES = {
    errno.ENOENT: MISSING,
    errno.EACCES: "permission denied; on Linux, join the group that owns the port",
    errno.EAGAIN: "another program has the port; stop it",
    errno.EBUSY: "another program has the port; stop it",
    errno.ENOTTY: "not a serial port; `petbridge device ls` lists them",
    errno.EIO: "unplugged",
}


class PortError(Exception):
    pass


class Port:
    def __init__(self, stream: AbstractSerialStream) -> None:
        self._stream = stream

    async def read(self) -> bytes:
        with _explained():
            data: bytes = await self._stream.receive_some()
        if not data:
            raise PortError(_CAUSES[errno.EIO])
        return data

    async def write(self, data: bytes) -> None:
        with _explained():
            with trio.move_on_after(WRITE_DEADLINE):
                await self._stream.send_all(data)
                return
            # Otherwise closing the port would wait for its output to drain, blocking the hub.
            await self._stream.discard_output()
        raise PortError("the device has stopped reading; restart it")


@asynccontextmanager
async def open_port(path: str) -> AsyncIterator[Port]:
    stream = SerialStream(path, exclusive=True)
    try:
        with _explained():
            await stream.aopen()
            # Dropping DTR before RTS on close would restart an ESP32.
            await stream.set_hangup(False)
            await stream.discard_input()
        yield Port(stream)
    finally:
        with suppress(OSError):
            await stream.aclose()


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (OSError, termios.error) as error:
        # trio-serial wraps a failure to lock the port in an OSError with no errno.
        number, text = (error.__cause__ or error).args[:2]
        raise PortError(_CAUSES.get(number, text)) from None
