"""Starting the standby, in `cli/standby.py`, whenever a quick command asks and none runs."""

import subprocess
from contextlib import suppress
from functools import partial
from pathlib import Path

import trio

from ding.launch import module_command
from ding.state_folder import STANDBY_SOCKET
from petbridge.web.server import listen_unix


async def start_on_demand(home: Path) -> None:
    with listen_unix(home / STANDBY_SOCKET) as listener:
        command = [*module_command("petbridge.cli.standby"), str(listener.fileno())]
        run = partial(
            trio.run_process,
            command,
            check=False,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            cwd="/",
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
        while True:
            await trio.lowlevel.wait_readable(listener)
            # Hang up, so that this caller runs the command itself instead of waiting for the start.
            with suppress(ConnectionError):
                listener.accept()[0].close()
            async with trio.open_nursery() as nursery:
                await nursery.start(run)
