"""How long short commands take, from spawn to exit. $PETBRIDGE_UNDER_TEST picks an install."""

import contextlib
import statistics
import time

from tests.support.machine import Machine

ROUNDS = 21
COMMANDS = ("--help", "status bob", "ls")


def milliseconds(machine, command):
    started = time.perf_counter()
    machine.run(*command.split())
    return (time.perf_counter() - started) * 1000


if __name__ == "__main__":
    with contextlib.closing(Machine()) as machine:
        machine.start_hub()
        print("| Command | Median, ms |\n| --- | --- |")
        for command in COMMANDS:
            median = statistics.median(milliseconds(machine, command) for _ in range(ROUNDS))
            print(f"| `{command}` | {median:.0f} |")
