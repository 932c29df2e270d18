"""The simulated device: the firmware's process, and a pty as its USB cable."""

import json
import os
import subprocess
import tty
from contextlib import suppress
from pathlib import Path
from typing import Any

import trio
from trio.lowlevel import FdStream

from ding.errors import UserError
from petbridge.device.sim.panel import Panel
from petbridge.flow.signals import Signal

MAX_WAITING_INPUTS = 64


def _name_of(terminal: int) -> str:
    """Returns a path to the pty that stops working when this process exits, if /proc allows.

    A leftover link to /dev/pts/N would soon lead to somebody else's terminal.
    """
    while_we_live = f"/proc/{os.getpid()}/fd/{terminal}"
    return while_we_live if os.path.exists(while_we_live) else os.ttyname(terminal)


class SimulatedBoard:
    def __init__(self, command: list[str], port: Path, flash: Path, bare: bool) -> None:
        self.panel = Panel()
        self.running = False
        self.plugged = True
        self.tones: list[list[int]] = []
        self.version = 0
        self.changed = Signal()
        self._command, self._flags = command, ["bare"] if bare else []
        self._port, self._flash = port, flash
        self._cable: int | None = None
        self._switched = Signal()
        self._send_input, self._inputs = trio.open_memory_channel[dict[str, Any]](
            MAX_WAITING_INPUTS
        )

    async def give(self, change: dict[str, Any]) -> None:
        """Apply a simulated input, such as a touch. `firmware/sim/panel.py` lists the inputs."""
        if self.running:
            await self._send_input.send(change)
        if "usb" in change or ("button" in change and not self.running):
            self.plugged = change.get("usb", self.plugged)
            self._switched.fire()
            self._announce()

    async def run(self) -> None:
        """Run the firmware. After a shutdown, the side button or the cable starts it again."""
        while True:
            await self._run_firmware()
            self.running, self.panel = False, Panel()
            self._announce()
            await self._switched.next().wait()

    async def _run_firmware(self) -> None:
        their_input, our_input = os.pipe()
        our_output, their_output = os.pipe()
        ends = (their_input, their_output)
        process = await trio.lowlevel.open_process(
            [*self._command, *map(str, ends), *self._flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=ends,
            cwd=self._flash,
            # Only the simulator gets Ctrl-C. If it dies, the firmware exits at end of input.
            start_new_session=True,
        )
        for end in ends:
            os.close(end)
        assert process.stdio
        self.running = True
        async with (
            process.stdio as console,
            FdStream(our_input) as inputs,
            FdStream(our_output) as reports,
            trio.open_nursery() as nursery,
        ):
            nursery.start_soon(self._feed_inputs, inputs)
            nursery.start_soon(self._keep_cable, console)
            nursery.start_soon(self._relay_to_hub, console)
            try:
                async for data in reports:
                    self._take(self.panel.feed(bytes(data)))
            except trio.Cancelled:
                # Kill the firmware before its pipes close, or it would report that as an error.
                process.kill()
                raise
            nursery.cancel_scope.cancel()
        if await process.wait():
            raise UserError("The firmware stopped with the error above.")

    def _take(self, reports: list[dict[str, Any]]) -> None:
        self.tones = [*self.tones, *(r["tone"] for r in reports if "tone" in r)][-4:]
        if any("area" not in report for report in reports):
            self._announce()

    def _announce(self) -> None:
        self.version += 1
        self.changed.fire()

    async def _feed_inputs(self, inputs: FdStream) -> None:
        change: dict[str, Any] = {"usb": self.plugged}
        with suppress(trio.BrokenResourceError):
            while True:
                await inputs.send_all(json.dumps(change).encode() + b"\n")
                change = await self._inputs.receive()

    async def _keep_cable(self, console: trio.abc.SendStream) -> None:
        while True:
            async with trio.open_nursery() as nursery:
                switched = self._switched.next()
                if self.plugged:
                    nursery.start_soon(self._plug_in, console)
                await switched.wait()
                nursery.cancel_scope.cancel()

    async def _plug_in(self, console: trio.abc.SendStream) -> None:
        # Holding the hub's end open too keeps the pty alive while no hub has it.
        self._cable, hub_end = os.openpty()
        tty.setraw(hub_end)
        async with FdStream(self._cable) as cable:
            try:
                self._port.symlink_to(_name_of(hub_end))
                with suppress(trio.BrokenResourceError):
                    async for data in cable:
                        await console.send_all(data)
            finally:
                self._cable = None
                self._port.unlink(missing_ok=True)
                os.close(hub_end)

    async def _relay_to_hub(self, console: trio.abc.ReceiveStream) -> None:
        async for data in console:
            # As on USB, what nobody reads is lost.
            if self._cable is not None:
                with suppress(BlockingIOError):
                    os.write(self._cable, data)
