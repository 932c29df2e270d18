"""Starts the firmware on a fake board, under MicroPython or CPython.

    boot.py INPUT_FD OUTPUT_FD [bare] [still]

Standard input and output are the USB console. `panel` describes the two descriptors. `bare` leaves
the Stack-chan body off, and `still` stops the clock, so that only the panel moves it.
"""

import sys

HERE = __file__.rsplit("/", 1)[0]
sys.path[:0] = [HERE, HERE.rsplit("/", 1)[0]]
if sys.implementation.name != "micropython":
    sys.path.insert(0, HERE + "/cpython")
    # As on the board, the console has no buffers.
    sys.stdin = type(sys.stdin)(open(0, "rb", 0))  # noqa: SIM115
    sys.stdout = type(sys.stdout)(open(1, "wb", 0))  # noqa: SIM115

sys.modules["time"] = __import__("clock")
__import__("main")
