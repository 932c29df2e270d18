"""`petbridge ding`."""

import signal
from pathlib import Path

import click
import trio

from ding.paths import state_home
from ding.session.control import Connection
from ding.session.info import SessionInfo
from ding.supervisor import MailState, Supervisor
from ding.text import visible
from petbridge.cli.far import also_far
from petbridge.cli.pty import name_argument
from petbridge.mail.tools import has_tools
from petbridge.settings.mail import max_per_hour


@click.command()
@name_argument
@click.option("--interval", hidden=True, expose_value=False)  # From smalltalk; has no effect.
@also_far("name", terminal=lambda _: True)
def command(name: str) -> None:
    """Announce mail to session NAME until it ends. A running hub does this for every session."""
    home = state_home()
    with Connection(home, name):
        pass  # Connecting raises an error with the reason if the session is not running.
    trio.run(_supervise, home, name)


async def _supervise(home: Path, session: str) -> None:
    said = ""

    def report(info: SessionInfo, mail: MailState) -> None:
        nonlocal said
        if said != (line := _describe(mail)):
            click.echo(said := line)

    def gone(name: str) -> None:
        click.echo(f"Session {name} has ended.")
        nursery.cancel_scope.cancel()

    supervisor = Supervisor(
        home,
        max_per_hour=max_per_hour(),
        has_tools=has_tools,
        report=report,
        gone=gone,
        only=session,
    )
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        async with trio.open_nursery() as nursery:
            await nursery.start(supervisor.run)
            if not said:
                gone(session)
            await anext(signals)
            nursery.cancel_scope.cancel()


def _describe(mail: MailState) -> str:
    parts = [
        mail.status,
        f"{mail.unread} unread",
        mail.unconfirmed and f"{mail.unconfirmed} unconfirmed",
        mail.held and f"held: {visible(mail.held)}",
    ]
    return f"{mail.inbox}: {', '.join(part for part in parts if part)}"
