"""Whether one huge inbox slows other agents, and whether many sessions start in linear time.

    scripts/bench crowd [--unread 100000] [--sessions 100] [--rounds 20]

The hub and the session hosts are real. The agents are stand-ins.
"""

import contextlib
import statistics
import time

import click
import psutil

from ding.mail.inbox import Inbox
from ding.mail.message import Message, new_filename
from ding.session.info import SessionSpec
from ding.session.start import start
from scripts.benchmarks.mail import TEXT, one_round
from tests.support.hooks import bash_call, fire
from tests.support.machine import Machine
from tests.support.stand_in import StandIn
from tests.support.waiting import wait_until


def hook_ms(machine):
    began = time.perf_counter()
    fire(machine, "claude-code", bash_call("PreToolUse"))
    return 1000 * (time.perf_counter() - began)


def beside_an_inbox(machine, unread, rounds):
    """Another agent's hook and notice, each straight after a message has joined the big inbox."""
    machine.start_hub("[ding]\nmax_per_hour = 100000")
    big = Inbox(machine.mail, "big")
    big.create()
    for number in range(unread):
        (big.unread_folder / new_filename(1_700_000_000 + number)).write_text(TEXT)
    owner, other = StandIn(machine, "big"), StandIn(machine, "other")
    wait_until(lambda: other.info().supervised and (not unread or owner.notices()))
    one_round(other, Inbox(machine.mail, "other"))  # Just after a launch, keys wait their turn.
    hooks, notices = [], []

    def stir():
        big.send(Message("one more", "ana"))

    for _ in range(rounds):
        stir()
        hooks.append(hook_ms(machine))
        notices.append(one_round(other, Inbox(machine.mail, "other"), just_before=stir))
    return [f"{statistics.median(times):.0f} ({max(times):.0f})" for times in (hooks, notices)]


def starting(machine, sessions):
    """For each quarter of the sessions, what one start costs."""
    hub = machine.start_hub()
    process, step = psutil.Process(hub.process.pid), sessions // 4
    for first in range(0, 4 * step, step):
        began, cpu = time.perf_counter(), sum(process.cpu_times()[:2])
        for name in (f"s{number}" for number in range(first, first + step)):
            spec = SessionSpec(name, ("cat",), str(machine.project), name, str(machine.mail))
            start(machine.state, spec, env=machine.env)
        wait_until(lambda total=first + step: len(hub.agents()) == total)
        spent = (time.perf_counter() - began, sum(process.cpu_times()[:2]) - cpu)
        yield f"{first + 1} to {first + step}", *(f"{1000 * each / step:.0f}" for each in spent)


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


@click.command(help=__doc__.splitlines()[0])
@click.option("--unread", type=click.IntRange(1), default=100_000, show_default=True)
@click.option("--sessions", type=click.IntRange(4), default=100, show_default=True)
@click.option("--rounds", type=click.IntRange(1), default=20, show_default=True)
def main(unread, sessions, rounds):
    print_row("Unread in another inbox", "A hook: median (worst), ms", "A notice, the same")
    print_row(*["---"] * 3)
    for count in (0, unread):
        with contextlib.closing(Machine()) as machine:
            print_row(f"{count:,}", *beside_an_inbox(machine, count, rounds))
    print()
    print_row("Sessions", "Each start, ms", "The hub's CPU for it, ms")
    print_row(*["---"] * 3)
    with contextlib.closing(Machine()) as machine:
        for row in starting(machine, sessions):
            print_row(*row)


if __name__ == "__main__":
    main()
