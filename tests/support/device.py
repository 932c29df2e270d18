"""Playing the hub to the real firmware, the device to a real hub, or the person at the screen."""

import base64
import io
import json
import os
import re
import select
import subprocess
import tty
import urllib.request
from functools import cache
from itertools import takewhile
from pathlib import Path

import trio
from PIL import Image
from trio.lowlevel import FdStream

from firmware.art import font
from firmware.companion import protocol
from firmware.companion.colours import INK
from petbridge.device.native import Native, frame
from petbridge.device.sim.panel import Panel, firmware_command
from petbridge.device.view import View
from tests.support.machine import PETBRIDGE
from tests.support.programs import need
from tests.support.waiting import PATIENCE, wait_until


def micropython():
    return need("micropython", "conda-forge has it.")


class Bench:
    """The board's clock stands still unless `wait` moves it, so a busy machine changes nothing."""

    def __init__(self, folder, *flags, command=None):
        their_input, self._input = os.pipe()
        self._output, their_output = os.pipe()
        ends = (their_input, their_output)
        self.process = subprocess.Popen(
            [*(command or firmware_command(micropython())), *map(str, ends), "still", *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            pass_fds=ends,
            cwd=folder,
        )
        for end in ends:
            os.close(end)
        os.set_blocking(self.process.stdout.fileno(), False)
        self.panel, self.reports, self.conn = Panel(), [], 0
        self._view, self._marks = None, 0
        self.do()

    def close(self):
        os.close(self._input)
        os.close(self._output)
        with self.process:
            self.process.kill()

    def do(self, **change):
        """Change the board's world, and let the firmware go round its loop once, or end."""
        self._marks += 1
        os.write(self._input, json.dumps(change | {"mark": self._marks}).encode() + b"\n")
        while self.panel.state.get("mark") != self._marks:
            assert select.select([self._output], [], [], PATIENCE)[0], "the firmware hangs"
            if not (data := os.read(self._output, 1 << 20)):
                return
            self.reports += self.panel.feed(data)

    def write(self, data):
        for at in range(0, len(data), 500):
            self.process.stdin.write(data[at : at + 500])
            self.do()

    def said(self, kind=None):
        """The messages since the last call."""
        lines = (self.process.stdout.read() or b"").split(b"\n")
        messages = [protocol.decode(protocol.TO_HUB, line) for line in lines if line]
        assert None not in messages, lines
        return [message for message in messages if kind in (None, message["t"])]

    def connect(self, **view):
        self.conn += 1
        self.write(frame(t="hello", v=protocol.VERSION, conn=self.conn))
        self.show(**view)

    def show(self, **view):
        self._view = View(**view)
        self.write(Native().update(self.conn, 1, self._view))

    def wait(self, ms, step=500, *, heartbeat=False):
        for _ in range(0, ms, step):
            self.do(skip=step)
            if heartbeat:
                self.write(Native().update(self.conn, 1, self._view))

    def tap(self, point):
        self.do(finger=point)
        self.do(finger=None)

    def reported(self, kind):
        return [report[kind] for report in self.reports if kind in report]

    def find(self, text):
        return find_text(self.panel.screen, text)


@cache
def _fonts():
    return font.small(), font.large()


def find_text(screen, text):
    """The middle of `text` on a 320x240 screen, in either font and any one colour, or None."""
    canvas = screen.convert("RGB").resize((160, 120), Image.Resampling.NEAREST).quantize(16)
    for glyphs in _fonts():
        rows = zip(*(glyphs[ord(character) - 32].rows() for character in text), strict=True)
        wanted = [bytes(pixel == INK for pixel in b"\0".join(row)) for row in rows]
        for colour in range(16):
            mask = canvas.tobytes().translate(bytes(index == colour for index in range(256)))
            key = len(wanted) // 2
            at = -1
            while (at := mask.find(wanted[key], at + 1)) >= 0:
                if all(mask.startswith(row, at + (y - key) * 160) for y, row in enumerate(wanted)):
                    return [at % 160 * 2 + len(wanted[0]), at // 160 * 2]
    return None


class Cable:
    """A pty behind a link, with the test as the device."""

    def __init__(self, link):
        self._link, self._partial = link, b""
        ours, self.hub_end = os.openpty()
        tty.setraw(self.hub_end)
        self.stream = FdStream(ours)
        link.symlink_to(os.ttyname(self.hub_end))

    async def unplug(self):
        self._link.unlink()
        os.close(self.hub_end)
        await self.stream.aclose()

    async def say(self, **message):
        await self.stream.send_all(frame(**message))

    async def hear(self, **wanted):
        """Replies as a device does until a message has the `wanted` fields."""
        with trio.fail_after(PATIENCE):
            while True:
                while b"\n" not in self._partial:
                    self._partial += await self.stream.receive_some()
                line, _, self._partial = self._partial.partition(b"\n")
                message = json.loads(line or "{}")
                if message.get("t") == "hello":
                    await self.say(t="welcome", v=1, conn=message["conn"])
                elif message.get("t") == "show":
                    await self.say(t="ack", conn=message["conn"], seq=message["seq"])
                elif message.get("cmd") == "status":
                    await self.say(ack="status", ok=True, n=0)
                if wanted.items() <= message.items():
                    return message


class Simulator:
    """A real `petbridge device sim`, driven as its page drives it."""

    def __init__(self, machine, *, on_micropython=True):
        folders = [str(Path(micropython()).parent)] if on_micropython else []
        self.process = machine.spawn(
            PETBRIDGE, "device", "sim", stdout=subprocess.PIPE, text=True,
            env={"PATH": ":".join(folders) or str(machine.root / "tmp")},
        )  # fmt: skip
        self.greeting = "".join(takewhile(lambda line: "Ctrl-C" not in line, self.process.stdout))
        self.url = re.search(r"http://\S+", self.greeting)[0]
        self.config = re.search(r"\[\[device\]\]\n.*\n", self.greeting)[0]

    def _call(self, change=None):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        body = change and json.dumps(change).encode()
        with opener.open(f"{self.url}board", body, PATIENCE) as response:
            return json.load(response)

    def do(self, **change):
        self._call(change)

    def screen(self):
        return Image.open(io.BytesIO(base64.b64decode(self._call()["screen"]))).convert("RGB")

    def wait_for(self, text):
        return wait_until(lambda: find_text(self.screen(), text), f"{text} on the device")

    def live_button(self, label):
        """Where the button is, once it has lit up."""
        x, y = self.wait_for(label)
        wait_until(lambda: max(self.screen().getpixel((x, y - 22))) > 200, f"{label} to light up")
        return [x, y]

    def press(self, label):
        self.do(finger=self.live_button(label))
        self.do(finger=None)
