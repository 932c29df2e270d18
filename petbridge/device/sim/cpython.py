"""Runs the firmware on the fake board with this interpreter, where there is no MicroPython."""

import runpy
import sys

from petbridge.settings.bundled import bundled

if __name__ == "__main__":
    sys.dont_write_bytecode = True
    runpy.run_path(str(bundled("firmware") / "sim/boot.py"))
