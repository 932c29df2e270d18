"""A program that leads its own session, and every process that it has started."""

import contextlib
import os
import signal
import time
from collections.abc import Iterable
from typing import NamedTuple

import psutil
import trio

from ding.processes import UNREADABLE, created_at, every_process

KILL_SECONDS = 2.0
# Linux gives a start time as whole ticks after the boot time, which is in whole seconds and moves
# when the clock is set. So a start time can be a little over a second early.
_SLACK_SECONDS = 2.0


def start_time(pid: int) -> float:
    try:
        return created_at(psutil.Process(pid))
    except UNREADABLE:  # macOS gives no start time for a process that has exited
        return time.time()


class Family(NamedTuple):
    """A session leader and the processes that it has started.

    The leader's environment has `variable` set to `mark`, and its children inherit that.
    """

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
        """Live processes with the mark or in the leader's session, and their descendants.

        Pass `by_session=False` long after the leader has exited: an unrelated session may have
        reused its id.
        """
        members: set[psutil.Process] = set()
        for process in every_process():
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
        """Kills the members and the `known` processes, and returns the survivors.

        `known` are members that were found earlier, and may since have left the family.
        """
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
        """Asks `members` to exit, calls `kill` after `grace` seconds, and returns the survivors."""
        send(members, signal.SIGHUP, signal.SIGTERM, signal.SIGCONT)
        await wait_for_exit(members, grace)
        return await self.kill(members, by_session=by_session)

    def _holder(self) -> psutil.Process | None:
        try:
            return psutil.Process(self.pid)
        except (*UNREADABLE, ValueError):
            return None


def runs(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except UNREADABLE:
        return False


async def wait_for_exit(processes: set[psutil.Process], seconds: float) -> None:
    with trio.move_on_after(seconds):
        # Not our children, so nothing tells us when they go.
        while any(map(runs, processes)):  # noqa: ASYNC110
            await trio.sleep(0.02)


def send(processes: set[psutil.Process], *numbers: int) -> None:
    for number in numbers:
        for process in processes:
            with contextlib.suppress(*UNREADABLE):
                process.send_signal(number)
