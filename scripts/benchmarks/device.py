"""Time from a permission hook's start to the device's line, and from its answer to the hook's exit.

    scripts/bench device [--rounds 40]

The hook script, with Codex's payloads, and the hub are real. The device is this program on a pty,
so neither USB nor the board's drawing is counted.
"""

import contextlib
import io
import statistics
import time

import click
import trio

from tests.support.agents import payloads
from tests.support.device import Cable
from tests.support.hooks import start_hook
from tests.support.machine import Machine

PAYLOADS = payloads("codex")


def fire(machine, event, turn):
    payload = next(each for each in PAYLOADS if each["hook_event_name"] == event)
    return start_hook(machine, "codex", payload | {"turn_id": turn})


async def one_round(machine, cable, turn):
    fire(machine, "UserPromptSubmit", turn).wait()
    await cable.hear(state="working")
    await trio.sleep(0.1)
    started = time.perf_counter()
    hook = fire(machine, "PermissionRequest", turn)
    shown = await cable.hear(tool="Bash")
    heard = time.perf_counter()
    await trio.sleep(0.2)
    answered = time.perf_counter()
    await cable.say(t="answer", conn=shown["conn"], ask=shown["ask"], verdict="allow")
    hook.wait()
    ended = time.perf_counter()
    assert b'"allow"' in hook.stdout.read()
    fire(machine, "Stop", turn).wait()
    await cable.hear(state="done")
    return 1000 * (heard - started), 1000 * (ended - answered)


async def measure(machine, rounds):
    port = machine.root / "ttyACM0"
    cable = Cable(port)
    machine.start_hub(f'[[device]]\nport = "{port}"')
    await cable.hear(t="show")
    return [await one_round(machine, cable, f"turn-{number}") for number in range(rounds)]


@click.command(help=__doc__.splitlines()[0])
@click.option("--rounds", type=click.IntRange(1, 1000), default=40, show_default=True)
def main(rounds):
    machine = Machine()
    try:
        legs = zip(*trio.run(measure, machine, rounds), strict=True)
    finally:
        with contextlib.redirect_stdout(io.StringIO()):
            machine.close()
    print("| Leg | Rounds | Median, ms | Worst, ms |\n| --- | --- | --- | --- |")
    names = ("Hook's start to the device's line", "Device's answer to the hook's exit")
    for name, times in zip(names, legs, strict=True):
        print(f"| {name} | {rounds} | {statistics.median(times):.1f} | {max(times):.1f} |")


if __name__ == "__main__":
    main()
