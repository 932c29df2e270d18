"""One worker's process, from its start to the end of everything that it started."""

import contextlib
import signal
import subprocess
from collections.abc import Awaitable, Callable
from typing import Any

import trio

from ding.family import Family, send, start_time
from ding.file_limit import restore_file_limit
from ding.text import shorten
from petbridge.connectors.jsonrpc import Closed, Garbage, Peer, RpcError
from petbridge.connectors.workers.driver import Driver
from petbridge.connectors.workers.types import Failed
from petbridge.tasks.errors import flood
from petbridge.tasks.records import Exit
from petbridge.tasks.workers import launch_of

MARK_VARIABLE = "PETBRIDGE_TASK_KEY"
# The time between asking a worker to stop and killing it.
GRACE_SECONDS = 5.0
MAX_BYTES_A_MINUTE = 64 << 20
MAX_LINES_A_MINUTE = 100_000
STDERR_BYTES = 4000
# What a worker wrote just before it exited may still be in the pipe.
_DRAIN_SECONDS = 1.0


class WorkerProcess:
    """After `run`, `failure`, `exit` and `survivors` say how it went."""

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self.failure: Failed | None = None
        self.exit = Exit()
        self.survivors: list[int] = []
        self._talking = trio.CancelScope()
        self._leaving = trio.CancelScope()
        self._in_turn = False
        self._over = False
        self._stopping = trio.Event()
        self._stderr = b""
        self._stderr_ended = trio.Event()
        self._minute = self._bytes = self._lines = 0

    def stop(self, failure: Failed, grace: float = 0) -> None:
        """End the conversation. With a `grace`, the worker is first asked to stop.

        If called more than once, the first `failure` is kept.
        """
        if self._over:
            return
        self.failure = self.failure or failure
        _shorten_deadline(self._talking, grace if self._in_turn else 0)
        _shorten_deadline(self._leaving, grace)
        self._stopping.set()

    async def turn(self, prompt: str) -> None:
        self._in_turn = True
        await self.driver.turn(prompt)

    async def run(
        self, folder: str, env: dict[str, str], talk: Callable[[Family], Awaitable[None]]
    ) -> None:
        """Start the worker, run `talk`, then end the worker. `env` must have MARK_VARIABLE."""
        try:
            process = await self._spawn(folder, env)
        except Failed as failure:
            self.stop(failure)
            return
        family = Family(process.pid, start_time(process.pid), MARK_VARIABLE, env[MARK_VARIABLE])
        assert process.stdin and process.stdout and process.stderr  # noqa: PT018
        try:
            async with trio.open_nursery() as nursery:
                stream = trio.StapledStream(process.stdin, _Metered(process.stdout, self._meter))
                self.driver.peer = Peer(
                    stream,
                    on_request=self._answer,
                    on_notification=self._notice,
                    on_garbage=self._garbage,
                    sends_jsonrpc_key=self.driver.sends_jsonrpc_key,
                    dialect=self.driver.dialect,
                )
                nursery.start_soon(self._until, self.driver.peer.run)
                nursery.start_soon(self._until, process.wait)
                nursery.start_soon(self._read_stderr, _Metered(process.stderr, self._meter))
                nursery.start_soon(self._ask_to_stop)
                finished = await self._converse(talk, family)
                await self._end(process, family)
                nursery.cancel_scope.cancel()
        except BaseException:
            # The hub is stopping. The next hub reports the attempt as lost.
            send(family.members(), signal.SIGKILL)
            raise
        finally:
            for pipe in (process.stdin, process.stdout, process.stderr):
                with trio.CancelScope(shield=True):
                    await pipe.aclose()
        if not (finished or self.failure):
            self.failure = _lost(self.exit)

    async def _spawn(self, folder: str, env: dict[str, str]) -> trio.Process:
        if self.failure:
            raise self.failure
        launch = launch_of(self.driver.worker)
        arguments = await trio.to_thread.run_sync(self.driver.arguments, folder, launch.env)
        try:
            return await trio.lowlevel.open_process(
                [*launch.command, *arguments],
                cwd=folder,
                env=launch.env | env | {"PWD": folder},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
                preexec_fn=restore_file_limit,
            )
        except (OSError, ValueError) as error:
            raise Failed("spawn_failed", f"Cannot start the worker: {error}.") from None

    async def _converse(self, talk: Callable[[Family], Awaitable[None]], family: Family) -> bool:
        finished = False
        with self._talking, contextlib.suppress(Closed):
            try:
                await talk(family)
                finished = True
            except Failed as failure:
                self.stop(failure, GRACE_SECONDS)
            except RpcError as error:
                refusal = f"The worker refused: {shorten(str(error), 1000)}"
                self.stop(Failed("worker_error", refusal), GRACE_SECONDS)
        self._over = True
        return finished

    async def _end(self, process: trio.Process, family: Family) -> None:
        # List its processes while the worker lives: its orphans may be impossible to find later.
        known = await trio.to_thread.run_sync(family.members)
        _shorten_deadline(self._leaving, GRACE_SECONDS)
        with self._leaving:
            assert process.stdin
            await process.stdin.aclose()
            await process.wait()
        code = process.poll()
        self.survivors = sorted(left.pid for left in await family.kill(known))
        with trio.move_on_after(_DRAIN_SECONDS):
            await process.wait()
            await self._stderr_ended.wait()
        stderr = self._stderr.decode(errors="replace").strip()
        if code is not None and code < 0:
            self.exit = Exit(None, _signal_name(-code), stderr)
        else:
            self.exit = Exit(code, None, stderr)

    async def _until(self, ending: Callable[[], Awaitable[object]]) -> None:
        """End the conversation shortly after `ending` returns.

        Both exit and end of output are watched, since a child can keep a dead worker's pipe open.
        """
        await ending()
        _shorten_deadline(self._talking, _DRAIN_SECONDS)

    async def _ask_to_stop(self) -> None:
        await self._stopping.wait()
        if self._in_turn and not self._over:
            with contextlib.suppress(Closed, RpcError):
                await self.driver.stop()

    async def _read_stderr(self, stream: trio.abc.ReceiveStream) -> None:
        async for chunk in stream:
            self._stderr = (self._stderr + chunk)[-STDERR_BYTES:]
        self._stderr_ended.set()

    async def _answer(self, method: str, params: Any) -> Any:
        try:
            return await self.driver.on_request(method, params)
        except Failed as failure:
            self.stop(failure)
            raise Closed from None

    async def _notice(self, method: str, params: Any) -> None:
        try:
            if not self._over:
                self.driver.on_notification(method, params)
        except Failed as failure:
            self.stop(failure)

    async def _garbage(self, garbage: Garbage) -> None:
        if not self.failure:
            cause = f"The worker printed {garbage.start!r}. {garbage.reason}"
            self.stop(Failed("invalid_json", cause))

    def _meter(self, chunk: bytes) -> bool:
        """Count `chunk` against the output limits. If over, stop the worker and return False."""
        if (minute := int(trio.current_time() // 60)) != self._minute:
            self._minute, self._bytes, self._lines = minute, 0, 0
        self._bytes += len(chunk)
        self._lines += chunk.count(b"\n")
        if self._bytes <= MAX_BYTES_A_MINUTE and self._lines <= MAX_LINES_A_MINUTE:
            return True
        limits = f"{MAX_BYTES_A_MINUTE >> 20} MiB or {MAX_LINES_A_MINUTE} lines in a minute"
        self.stop(flood(limits))
        return False


class _Metered(trio.abc.ReceiveStream):
    def __init__(self, stream: trio.abc.ReceiveStream, meter: Callable[[bytes], bool]) -> None:
        self._stream = stream
        self._meter = meter

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        # Small reads, so that other Trio tasks still run while a worker floods its output.
        chunk = bytes(await self._stream.receive_some(16 << 10))
        return chunk if self._meter(chunk) else b""

    async def aclose(self) -> None:
        await self._stream.aclose()


def _shorten_deadline(scope: trio.CancelScope, seconds: float) -> None:
    scope.deadline = min(scope.deadline, trio.current_time() + seconds)


def _signal_name(number: int) -> str:
    return next((each.name for each in signal.Signals if each == number), f"signal {number}")


def _lost(exit: Exit) -> Failed:
    how = "closed its output"
    if exit.signal:
        how = f"was killed by {exit.signal}"
    elif exit.code is not None:
        how = f"exited with code {exit.code}"
    last_words = f" Its stderr ends: {exit.stderr[-500:]}" if exit.stderr else ""
    return Failed("worker_lost", f"The worker {how} before it had finished.{last_words}")
