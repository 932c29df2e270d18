"""A program that shows one numbered menu after another, and records what each was answered.

    python menus.py RECORD COUNT SEED

Most of its menus look the same. It is slow to respond now and then, and shows nothing in between.
"""

import os
import random
import sys
import time
import tty

OPTIONS = ("Keep", "From the keyboard", "Left", "Right")


def main(record, count, seed):
    chance = random.Random(seed)
    tty.setraw(0)
    for _ in range(count):
        title, marked = chance.choice(["Which way?"] * 3 + ["Which side?"]), 0
        while True:
            rows = [f"{'❯' if n == marked else ' '} {n + 1}. {o}" for n, o in enumerate(OPTIONS)]
            os.write(1, "\r\n".join([f"\x1b[H\x1b[J{title}", *rows]).encode())
            key = os.read(0, 1)
            key += os.read(0, 2) if key == b"\x1b" else b""
            time.sleep(chance.choice([0, 0, 0, 0.01, 0.05]))
            if key in (b"\r", b"2"):
                break
            marked += {b"\x1b[B": 1, b"\x1b[A": -1}[key]
        with open(record, "a") as file:
            print(OPTIONS[marked if key == b"\r" else 1], file=file)
    os.write(1, b"\x1b[H\x1b[JThe end")
    time.sleep(600)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
