"""Time from a message's file landing in an inbox to its notice reaching an agent at rest.

    scripts/bench mail [--rounds 40]

The hub and the session's host are real. The agent is a stand-in that notes when its read returns.
"""

import contextlib
import io
import statistics
import time

import click

from ding.mail.inbox import Inbox
from ding.mail.message import new_filename
from tests.support.machine import Machine
from tests.support.stand_in import StandIn
from tests.support.waiting import wait_until

TEXT = "---\nfrom: ana\n---\nhello\n"


def one_round(agent, inbox, just_before=lambda: None):
    wait_until(lambda: not agent.info().held)
    time.sleep(0.5)
    draft = inbox.folder / "draft"
    draft.write_text(TEXT)
    filename = new_filename(time.time())
    just_before()
    landed = time.time()
    draft.rename(inbox.unread_folder / filename)
    time.sleep(0.3)  # Looking for the answer would compete with it.
    [paste] = wait_until(lambda: [p for p in agent.pastes() if filename in p["text"]])
    return 1000 * (paste["at"] - landed)


def measure(machine, name, backlog, rounds):
    inbox = Inbox(machine.mail, name)
    inbox.create()
    for number in range(backlog):
        (inbox.unread_folder / new_filename(1_700_000_000 + number)).write_text(TEXT)
    agent = StandIn(machine, name)
    wait_until(lambda: agent.info().supervised and (not backlog or agent.notices()))
    one_round(agent, inbox)  # Just after a launch, keys wait for a better channel.
    return sorted(one_round(agent, inbox) for _ in range(rounds))


@click.command(help=__doc__.splitlines()[0])
@click.option("--rounds", type=click.IntRange(1, 1000), default=40, show_default=True)
def main(rounds):
    machine = Machine()
    try:
        machine.start_hub("[ding]\nmax_per_hour = 100000")
        print("| Unread already | Rounds | Median, ms | Worst, ms |\n| --- | --- | --- | --- |")
        for backlog in (0, 10_000):
            times = measure(machine, f"bob-{backlog}", backlog, rounds)
            print(f"| {backlog:,} | {rounds} | {statistics.median(times):.1f} | {times[-1]:.1f} |")
    finally:
        with contextlib.redirect_stdout(io.StringIO()):
            machine.close()


if __name__ == "__main__":
    main()
