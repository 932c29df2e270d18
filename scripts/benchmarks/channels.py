"""Time from a message's file landing to the model's request, by channel, with real agents.

    scripts/bench channels [--rounds 8] [--agent NAME]

Each channel has an agent at rest in a session, a hub and a mock model of its own. A round sends one
message by each, in a new order. The first round is not counted. It exits 1 if an agent's first
channel takes over 1.5 times as long as keys. Codex's `queue` is left out: Codex polls it.
"""

import contextlib
import random
import statistics
import sys
import time

import click

from ding.mail.inbox import Inbox
from ding.mail.message import new_filename
from ding.session import control
from tests.support.agents import real_agent
from tests.support.machine import Machine
from tests.support.waiting import PATIENCE, wait_until

# The first channel comes first.
CHANNELS = {
    "claude-code": ("mod", "inbox-socket", "keys"),
    "codex": ("app-server", "keys"),
    "opencode": ("plugin", "keys"),
}
TARGET = 1.5
NAME = "bob"


class Route:
    """One agent, and one channel into it."""

    def __init__(self, machine, vendor, channel):
        self.machine, self.channel, self.times = machine, channel, []
        self.agent, self.inbox = real_agent(machine, vendor), Inbox(machine.mail, NAME)
        self.agent.connect()
        if channel == "inbox-socket":
            self.agent.write(
                ".claude/skills/petbridge/hooks/mod.js", "export function register() {}"
            )
        self.hub = machine.start_hub("[ding]\nmax_per_hour = 100000")
        self.agent.start(NAME, *(["--channel", "keys"] if channel == "keys" else []), wait=False)

    def wait_for(self, *states):
        def there():
            seen = [(agent["state"], agent["channel"]) for agent in self.hub.agents()]
            return any(seen == [(state, self.channel)] for state in states)

        wait_until(there, self.hub.agents, timeout=2 * PATIENCE)

    def one_round(self):
        self.wait_for("idle", "done")
        wait_until(lambda: not control.find_session(self.machine.state, NAME).held)
        draft = self.inbox.folder / "draft"
        draft.write_text("---\nfrom: ana\n---\nhello\n")
        filename = new_filename(time.time())
        landed = time.time()
        draft.rename(self.inbox.unread_folder / filename)
        time.sleep(0.3)  # Looking for the answer would compete with it.
        requests = self.agent.model.requests
        [request] = wait_until(lambda: [each for each in requests() if filename in each.text])
        self.times.append(1000 * (request.at - landed))
        self.wait_for("done")
        time.sleep(0.1)  # It still draws the turn's end.


def measure(vendors, rounds):
    """By vendor and channel, the milliseconds of each round."""
    with contextlib.ExitStack() as stack:
        routes = {
            (vendor, channel): Route(
                stack.enter_context(contextlib.closing(Machine())), vendor, channel
            )
            for vendor in vendors
            for channel in CHANNELS[vendor]
        }
        order = random.Random(0)
        for _ in range(1 + rounds):
            for route in order.sample(list(routes.values()), len(routes)):
                route.one_round()
        return {key: route.times[1:] for key, route in routes.items()}


@click.command(help=__doc__.splitlines()[0])
@click.option("--rounds", type=click.IntRange(1, 1000), default=8, show_default=True)
@click.option(
    "--agent", "vendors", type=click.Choice(CHANNELS), multiple=True, default=list(CHANNELS)
)
def main(rounds, vendors):
    results, slow = measure(vendors, rounds), []
    print("| Agent | Channel | Median, ms | Range, ms | Against keys |\n" + "| --- " * 5 + "|")
    for (vendor, channel), times in results.items():
        median = statistics.median(times)
        ratio = median / statistics.median(results[vendor, "keys"])
        spread = f"{min(times):.0f} to {max(times):.0f}"
        print(f"| {vendor} | `{channel}` | {median:.0f} | {spread} | {ratio:.2f} |")
        if channel == CHANNELS[vendor][0] and ratio > TARGET:
            slow.append(f"{vendor}'s {channel} takes over {TARGET} times as long as keys.")
    sys.exit("\n".join(slow) or 0)


if __name__ == "__main__":
    main()
