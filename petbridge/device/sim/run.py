"""`petbridge device sim`: runs the firmware, its pty and its web page until a signal arrives."""

import fcntl
import json
import secrets
import shutil
import signal
import socket
from pathlib import Path
from typing import Any

import trio

from ding.errors import UserError
from ding.paths import private_folder
from petbridge.device.sim.board import SimulatedBoard
from petbridge.device.sim.page import build_page
from petbridge.device.sim.panel import firmware_command
from petbridge.flow.groups import ungrouped
from petbridge.web import server


def simulate(folder: Path, *, bare: bool) -> None:
    """`folder` serves as the board's flash storage, and holds the symlink to its serial port."""
    port = private_folder(folder) / "port"
    micropython = shutil.which("micropython")
    with open(folder / "lock", "w") as lock, socket.create_server(("127.0.0.1", 0)) as listener:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError("A simulator is already running. Use that one, or stop it.") from None
        port.unlink(missing_ok=True)
        board = SimulatedBoard(firmware_command(micropython), port, folder, bare)
        secret = secrets.token_urlsafe(16)
        greeting = (
            f"The firmware is running under {'MicroPython' if micropython else 'CPython'}. "
            "See and touch it at:\n\n"
            f"  http://127.0.0.1:{listener.getsockname()[1]}/{secret}/\n\n"
            "To connect it, add this to your bridge.toml and restart `petbridge run`:\n\n"
            f"  [[device]]\n  port = {json.dumps(str(port), ensure_ascii=False)}\n\n"
            "Ctrl-C stops it."
        )
        with ungrouped(UserError):
            trio.run(_serve, board, build_page(board, secret), listener, greeting)


async def _serve(board: SimulatedBoard, page: Any, listener: socket.socket, greeting: str) -> None:
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(board.run)
            nursery.start_soon(server.serve, page, listener)
            print(greeting, flush=True)
            await anext(signals)
            nursery.cancel_scope.cancel()
