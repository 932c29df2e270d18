"""How long short commands take, from spawn to exit.

    scripts/bench start [BINARY]

With the path of the one-file binary, its `--version` is timed too.
"""

import contextlib
import os
import statistics
import sys
import time
from collections import defaultdict

from ding.state_folder import STANDBY_SOCKET
from tests.support.caller import Caller
from tests.support.machine import PETBRIDGE, Machine

ROUNDS = 21
BARE = "python -c pass"
QUICK = ("summary", "ls", "status shop", "msg send shop -m hello", "prompt shop hello")
COMMANDS = {BARE: [sys.executable, "-c", "pass"]} | {
    words: [PETBRIDGE, *words.split()] for words in ("--version", "--help", *QUICK)
}
for binary in sys.argv[1:2]:
    COMMANDS["the binary's --version"] = [os.path.abspath(binary), "--version"]
# With its socket out of sight, each command loads its own modules, as the first one does.
COLUMNS = ("With the standby", "Without")


def milliseconds(machine, command):
    started = time.perf_counter()
    with (machine.root / "output").open("w") as output:
        assert machine.spawn(*command, stdout=output, stderr=output).wait() == 0
    return (time.perf_counter() - started) * 1000


def measure(machine):
    """Each command's median, by column."""
    times = defaultdict(list)
    socket, hidden = machine.state / STANDBY_SOCKET, machine.state / "hidden"
    for _ in range(ROUNDS):
        for column, move in zip(COLUMNS, [(socket, hidden), (hidden, socket)], strict=True):
            for name, command in COMMANDS.items():
                times[name, column].append(milliseconds(machine, command))
            os.rename(*move)
    return {key: statistics.median(each) for key, each in times.items()}


if __name__ == "__main__":
    with contextlib.closing(Machine()) as machine:
        machine.start_hub()
        agent = Caller(machine)
        agent.hook("SessionStart")
        # At work, so that no delivery competes with the next command.
        agent.hook("UserPromptSubmit")
        medians = measure(machine)
        agent.leave()
    print(f"| Command | {', ms | '.join(COLUMNS)}, ms |\n| --- | --- | --- |")
    for name in COMMANDS:
        times = [(medians[name, column], medians[BARE, column]) for column in COLUMNS]
        print(f"| `{name}` |", *(f"{own:.0f} ({own / bare:.1f}x) |" for own, bare in times))
