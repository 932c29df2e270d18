"""Starting the fake board, and rebuilding its screen and state from its reports."""

import base64
import json
from array import array
from typing import Any

from PIL import Image

from ding.launch import module_command
from petbridge.settings.bundled import bundled

SIZE = (320, 240)
BOOT = bundled("firmware") / "sim/boot.py"


def firmware_command(micropython: str | None) -> list[str]:
    """Returns the start command. The caller adds the arguments listed in `firmware/sim/boot.py`."""
    if micropython:
        return [micropython, "-X", "heapsize=8M", str(BOOT)]
    return module_command("petbridge.device.sim.cpython")


class Panel:
    def __init__(self) -> None:
        # The last complete frame. The firmware draws in bands, which collect in `_drawing`.
        self.screen = Image.new("RGB", SIZE)
        self.state: dict[str, Any] = {"light": 0, "leds": 0, "head": [0, 0]}
        self._drawing = self.screen.copy()
        self._partial = b""

    def feed(self, data: bytes) -> list[dict[str, Any]]:
        """Takes what the fake board wrote, and returns the reports in it."""
        *lines, self._partial = (self._partial + data).split(b"\n")
        reports = [json.loads(line) for line in lines]
        for report in reports:
            if "area" in report:
                x, y, width, height = report["area"]
                pixels = array("H", base64.b64decode(report.pop("pixels")))
                pixels.byteswap()
                band = Image.frombytes("RGB", (width, height), pixels.tobytes(), "raw", "BGR;16")
                self._drawing.paste(band, (x, y))
            elif "frame" in report:
                self.screen = self._drawing.copy()
            else:
                self.state |= report
        return reports
