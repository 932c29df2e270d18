"""`petbridge sync`, also started as `pet-agent-sync`."""

import sys
from typing import Any

import click

from ding.errors import UserError
from ding.text import visible


@click.command()
@click.option("--watch", is_flag=True, help="Keep following, until interrupted.")
@click.option("--tick", is_flag=True, hidden=True)  # codex-pet-bridge's name for the default.
def command(watch: bool, tick: bool) -> None:
    """Report Codex's and Claude Code's turns from their transcripts, once or as they happen.

    It is for agents with no hooks, such as Codex's desktop app. The hub ignores these reports for
    an agent that has hooks.
    """
    from petbridge.compat import emit
    from petbridge.compat.sync import Follower
    from petbridge.settings import variables

    def tell(line: str) -> None:
        """Print only on a terminal, since cron would mail the output."""
        if sys.stdout.isatty():
            click.echo(visible(line))

    def report(event: dict[str, Any]) -> None:
        queued = emit.emit(event).queued
        note = queued and f"  Queued. {queued}"
        tell(f"{event['source']}  {event['status']}  {event['workspace']}{note}")

    def look() -> None:
        follower.look()
        emit.flush()

    follower = Follower(report)
    interval = variables.number("PET_AGENT_SYNC_INTERVAL_MS", 15_000) / 1000
    tell(f"Reading {' and '.join(str(shelf.folder) for shelf in follower.shelves)}")
    if not watch:
        look()
        return

    import trio

    from petbridge.compat.watch import watch as keep_looking
    from petbridge.flow.groups import ungrouped

    with ungrouped(KeyboardInterrupt, UserError, OSError):
        trio.run(keep_looking, follower, look, interval)
