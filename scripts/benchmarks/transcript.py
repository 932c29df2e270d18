"""`read` and `log` on a very large transcript, against a small one.

    scripts/bench transcript [--megabytes 500] [--rounds 11]

Both end in the same 20 turns of the last hour. The target is twice as long, at most.
"""

import contextlib
import json
import statistics
import time

import click

from tests.support import hooks
from tests.support.machine import Machine
from tests.support.small_claude import turn_rows

RECENT_TURNS = 20
REPLY = "A reply of some length. " * 200


def lines(turn, at):
    rows = turn_rows(turn, f"the prompt of {turn}", REPLY, at)
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def list_agent(machine, name, megabytes):
    transcript, now = machine.home / f".claude/projects/{name}/{name}.jsonl", time.time()
    transcript.parent.mkdir(parents=True)
    with transcript.open("w") as file:
        written = 0
        while written < megabytes * 10**6:
            written += file.write(lines(f"old-{written}", now - 86400))
        file.writelines(lines(f"new-{n}", now - 600 + n) for n in range(RECENT_TURNS))
    about = {"session_id": name, "cwd": f"/src/{name}", "transcript_path": str(transcript)}
    hooks.fire(machine, "claude-code", hooks.payload("SessionStart", **about))


def milliseconds(machine, command, name):
    started = time.perf_counter()
    output = machine.run(*command.replace("NAME", name).split()).stdout
    assert "A reply of some length" in output
    return 1000 * (time.perf_counter() - started)


@click.command(help=__doc__.splitlines()[0])
@click.option("--megabytes", type=click.IntRange(1, 5000), default=500, show_default=True)
@click.option("--rounds", type=click.IntRange(1, 1000), default=11, show_default=True)
def main(megabytes, rounds):
    with contextlib.closing(Machine()) as machine:
        machine.start_hub()
        list_agent(machine, "small", 0)
        list_agent(machine, "large", megabytes)
        print(f"| Command | 0.1 MB, ms | {megabytes} MB, ms | Ratio |\n| --- | --- | --- | --- |")
        for command in ("read NAME", "read NAME --turns 10", "log NAME --since 2h"):
            pairs = [
                [milliseconds(machine, command, name) for name in ("small", "large")]
                for _ in range(rounds)
            ]
            small, large = map(statistics.median, zip(*pairs, strict=True))
            print(f"| `{command}` | {small:.0f} | {large:.0f} | {large / small:.2f} |")


if __name__ == "__main__":
    main()
