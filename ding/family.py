"""A program that leads its own session, and every process that it has started."""

import contextlib
import os
import signal
import time
from collections.abc import Iterable
from typing import NamedTuple

import psutil
import trio

from ding.processes import UNREADABLE, created_at

KILL_SECONDS = 2.0
# On Linux, start times are worked out from the boot time, which moves when the clock is set.
_SLACK_SECONDS = 1.0


def start_time(pid: int) -> float:
    try:
        return created_at(psutil.Process(pid))
    except psutil.Error:  # macOS says nothing of one that has exited
        return time.time()


class Family(NamedTuple):
    """The leader's environment has `variable` set to `mark`, and its children inherit that."""

    pid: int
    started: float
    variable: str
    mark: str

    def leader_runs(self) -> bool:
        holder = self._holder()
        return holder is not None and runs(holder) and not self.is_replaced()

    def is_replaced(self) -> bool:
        """Whether another process has the leader's pid by now."""
        holder = self._holder()
        return holder is not None and abs(start_time(self.pid) - self.started) > _SLACK_SECONDS

    def members(self, *, by_session: bool = True) -> set[psutil.Process]:
        """Those with the mark or in the leader's session, and their descendants.

        Long after the leader has gone, a stranger's session may have its number.
        """
        members: set[psutil.Process] = set()
        for process in psutil.process_iter():
            with contextlib.suppress(*UNREADABLE, OSError):
                if process in members or created_at(process) < self.started - _SLACK_SECONDS:
                    continue
                in_session = by_session and os.getsid(process.pid) == self.pid
                if in_session or process.environ().get(self.variable) == self.mark:
                    members |= {process, *process.children(recursive=True)}
        return set(filter(runs, members))

    async def kill(
        self, known: Iterable[psutil.Process] = (), *, by_session: bool = True
    ) -> set[psutil.Process]:
        """Kill the members, and those `known` earlier who may have strayed. Gives the survivors."""
        left = set(known)
        deadline = trio.current_time() + KILL_SECONDS
        while left := set(filter(runs, left)) | self.members(by_session=by_session):
            send(left, signal.SIGKILL)
            if trio.current_time() > deadline:
                break
            # Not our children, so nothing tells us when they go.
            await trio.sleep(0.02)
        return left

    async def end(
        self, members: set[psutil.Process], grace: float, *, by_session: bool = True
    ) -> set[psutil.Process]:
        """Hang up on `members`, and after `grace` seconds `kill`. Gives the survivors."""
        send(members, signal.SIGHUP, signal.SIGTERM, signal.SIGCONT)
        await wait_for_exit(members, grace)
        return await self.kill(members, by_session=by_session)

    def _holder(self) -> psutil.Process | None:
        try:
            return psutil.Process(self.pid)
        except (psutil.Error, ValueError):
            return None


def runs(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


async def wait_for_exit(processes: set[psutil.Process], seconds: float) -> None:
    with trio.move_on_after(seconds):
        # Not our children, so nothing tells us when they go.
        while any(map(runs, processes)):  # noqa: ASYNC110
            await trio.sleep(0.02)


def send(processes: set[psutil.Process], *numbers: int) -> None:
    for number in numbers:
        for process in processes:
            with contextlib.suppress(psutil.Error):
                process.send_signal(number)
