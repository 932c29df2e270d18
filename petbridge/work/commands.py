"""Running a program for a worktree, such as its `setup`, within a time limit."""

import os
import subprocess
import time
from collections.abc import Mapping, Sequence

import psutil
import trio

from ding.family import Family
from ding.file_limit import restore_file_limit
from petbridge.core.times import format_span
from petbridge.core.worktrees import Worktree
from petbridge.work.git import MARK_VARIABLE, without_repository
from petbridge.work.progress import Progress

_SHOWN_LINES = 15
_GRACE_SECONDS = 2
# How long output may still take to arrive after the program has exited.
_LAST_OUTPUT_SECONDS = 0.2


class CommandFailed(Exception):
    """The message ends with the program's last lines of output. `summary` omits them."""

    def __init__(self, summary: str, lines: Sequence[str] = ()) -> None:
        super().__init__(
            "\n  ".join([f"{summary}. Its output ends:", *lines]) if lines else summary
        )
        self.summary = summary


async def end_marked(mark: str, since: float) -> None:
    """End the programs that were started with this mark and still run, as after a kill."""
    if mark and since >= psutil.boot_time():
        family = Family(-1, since, MARK_VARIABLE, mark)
        if members := await trio.to_thread.run_sync(family.members):
            await family.end(members, _GRACE_SECONDS)


def environment(worktree: Worktree, given: Mapping[str, str]) -> dict[str, str]:
    return without_repository(given.items()) | worktree.variables() | {MARK_VARIABLE: worktree.mark}


async def run(
    what: str,
    command: Sequence[str],
    cwd: str,
    env: Mapping[str, str],
    seconds: float,
    progress: Progress,
) -> None:
    """Raises CommandFailed. If the program succeeds, any server that it started keeps running."""
    first_line, started = progress.count, time.time()
    reading, writing = os.pipe()
    async with trio.lowlevel.FdStream(reading) as output:
        try:
            process = await trio.lowlevel.open_process(
                command,
                stdin=subprocess.DEVNULL,
                stdout=writing,
                stderr=writing,
                cwd=cwd,
                env=env,
                start_new_session=True,
                preexec_fn=restore_file_limit,
            )
        except (OSError, ValueError) as error:
            raise CommandFailed(f"{what} could not be started: {error}") from None
        finally:
            os.close(writing)
        try:
            status = await _follow(process, output, seconds, progress)
        finally:
            if process.returncode != 0:
                family = Family(process.pid, started, MARK_VARIABLE, env[MARK_VARIABLE])
                with trio.CancelScope(shield=True):
                    await family.end(family.members(), _GRACE_SECONDS)
                    await process.wait()
    if status == 0:
        return
    if progress.cancelled.is_set():
        raise CommandFailed(f"{what} was cancelled")
    limit = f"took over {format_span(seconds)}, the project's `timeout`"
    said = f"{what} {limit if status is None else f'failed with status {status}'}"
    raise CommandFailed(said, progress.since(first_line)[-_SHOWN_LINES:])


async def _follow(
    process: trio.Process, output: trio.lowlevel.FdStream, seconds: float, progress: Progress
) -> int | None:
    """Copy the output to `progress`. Returns the exit status, or None if the process still runs."""
    has_ended = trio.Event()

    async def read() -> None:
        async for chunk in output:
            progress.write(bytes(chunk))
        has_ended.set()

    async def stop_when_cancelled() -> None:
        await progress.cancelled.wait()
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        nursery.cancel_scope.relative_deadline = seconds
        nursery.start_soon(read)
        nursery.start_soon(stop_when_cancelled)
        await process.wait()
        nursery.cancel_scope.relative_deadline = _LAST_OUTPUT_SECONDS
        await has_ended.wait()
        nursery.cancel_scope.cancel()
    progress.write(b"")
    if process.returncode == 0 and not has_ended.is_set():
        await _keep_draining(output.fileno())
    return process.returncode


async def _keep_draining(pipe: int) -> None:
    """Hand the pipe to a `cat`, so that a server left running does not die when it next prints."""
    os.set_blocking(pipe, True)
    await trio.run_process(
        ["/bin/sh", "-c", "exec 3<&0; cat <&3 >/dev/null 2>&1 &"],
        stdin=pipe,
        start_new_session=True,
    )
