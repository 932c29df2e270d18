"""How long short commands take, from spawn to exit. $PETBRIDGE_UNDER_TEST picks an install."""

import contextlib
import statistics
import sys
import time

from tests.support.machine import PETBRIDGE, Machine

ROUNDS = 21
BARE = "python -c pass"
COMMANDS = {BARE: [sys.executable, "-c", "pass"]} | {
    words: [PETBRIDGE, *words.split()]
    for words in ("--version", "--help", "summary", "ls", "status bob", "msg send bob -m hello")
}


def milliseconds(machine, command):
    started = time.perf_counter()
    with (machine.root / "output").open("w") as output:
        assert machine.spawn(*command, stdout=output, stderr=output).wait() == 0
    return (time.perf_counter() - started) * 1000


if __name__ == "__main__":
    with contextlib.closing(Machine()) as machine:
        machine.start_hub()
        times = {name: [] for name in COMMANDS}
        for _ in range(ROUNDS):
            for name, command in COMMANDS.items():
                times[name].append(milliseconds(machine, command))
        medians = {name: statistics.median(each) for name, each in times.items()}
        print(f"| Command | Median, ms | Against `{BARE}` |\n| --- | --- | --- |")
        for name, median in medians.items():
            print(f"| `{name}` | {median:.0f} | {median / medians[BARE]:.1f}x |")
