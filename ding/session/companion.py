"""A server that a session's program needs beside it, such as Codex's private app-server."""

import contextlib
import logging
import os
import signal
import subprocess
from collections.abc import Mapping
from pathlib import Path

import trio

from ding import family
from ding.session import folder
from ding.session.child import environment, restore_signals
from ding.session.info import FAMILY_VARIABLE, GRACE_SECONDS, Launch, SessionSpec

START_SECONDS = 30.0
# The minimum time between starts, so that a server which keeps dying costs little.
RESTART_SECONDS = 1.0
# A shell that ends the server once the session host has gone. It waits on a pipe from that
# process, so it also works after a SIGKILL.
_WATCHDOG = f'read _; kill -TERM -"$0" && sleep {GRACE_SECONDS:.0f} && kill -KILL -"$0"'

log = logging.getLogger(__name__)


class Companion:
    """Runs a session's companion server. Does nothing if the session's `Launch` has none."""

    def __init__(self, home: Path, spec: SessionSpec, env: Mapping[str, str]) -> None:
        self._spec, self._mark = spec, os.urandom(8).hex()
        self._env = environment(home, spec, env, self._mark)
        self._socket = folder.companion_socket(home, spec.name)
        self._server: trio.Process | None = None
        self._watchdog: trio.Process | None = None
        self._started = 0.0
        # How to run the program: as planned, or by the fallback if the server would not start.
        self.launch = spec.launch

    async def start(self) -> None:
        """Returns once the server listens, or has failed to."""
        self.launch = launch = self._spec.launch
        if launch and launch.companion and not await self._start_server(launch):
            log.warning("%s did not start, so the program runs without it", launch.companion[0])
            await self.stop()
            self.launch = launch.fallback

    async def keep(self) -> None:
        """Restart the server whenever it dies. The program waits for that, and reconnects."""
        while self.launch and self.launch.companion:
            earliest = trio.current_time() + RESTART_SECONDS
            if self._server:
                log.warning("The program's server ended with status %d", await self._server.wait())
            await self.stop()
            await trio.sleep_until(earliest)
            await self._start_server(self.launch)

    async def stop(self, *, with_family: bool = False) -> None:
        """Stops the server. `with_family` also kills its detached children, as `pty kill` must."""
        if server := self._server:
            _signal_group(server, signal.SIGTERM)
            with trio.move_on_after(GRACE_SECONDS):
                await server.wait()
            _signal_group(server, signal.SIGKILL)
            await server.wait()
            if with_family:
                await family.Family(server.pid, self._started, FAMILY_VARIABLE, self._mark).kill()
            self._socket.unlink(missing_ok=True)
            self._server = None
        if watchdog := self._watchdog:
            watchdog.kill()
            await watchdog.wait()
            assert watchdog.stdin
            await watchdog.stdin.aclose()
            self._watchdog = None

    async def _start_server(self, launch: Launch) -> bool:
        self._socket.unlink(missing_ok=True)
        try:
            with trio.CancelScope(shield=True):  # so that no server runs without its watchdog
                # The server's output may quote a prompt or a command, so it is discarded.
                self._server = server = await trio.lowlevel.open_process(
                    launch.companion,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd=self._spec.cwd,
                    env=self._env | launch.companion_env,
                    preexec_fn=restore_signals,
                    start_new_session=True,
                )
                self._watchdog = await trio.lowlevel.open_process(
                    ["/bin/sh", "-c", _WATCHDOG, str(server.pid)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
        except OSError as error:
            log.warning("%s", error)
            return False
        self._started = self._started or family.start_time(server.pid)
        with trio.move_on_after(START_SECONDS):
            # A file watcher would cost every session memory, for a wait of under a second.
            while server.poll() is None and not self._socket.exists():  # noqa: ASYNC110
                await trio.sleep(0.01)
        return self._socket.exists()


def _signal_group(leader: trio.Process, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS raises the latter
        os.killpg(leader.pid, number)
