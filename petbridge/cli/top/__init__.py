"""`petbridge top`.

`model.py` turns keys and hub updates into actions, and `view.py` draws it. Neither does any I/O.
`loop.py` joins them to `terminal.py` and `hub.py`.
"""

import shlex
import signal
import subprocess
import sys
import time
import uuid
from contextlib import suppress

import click
import trio

from ding.errors import UserError
from ding.launch import module_command
from ding.session.attach import Parting
from ding.text import visible
from petbridge.cli.jump import jump
from petbridge.cli.pty import join
from petbridge.cli.top import hub
from petbridge.cli.top.actions import Attach, Command, Jump, Quit
from petbridge.cli.top.help import KEYS, KEYS_WIDTH
from petbridge.cli.top.loop import Loop
from petbridge.cli.top.model import Top
from petbridge.cli.top.terminal import borrow_terminal

_KEY_LIST = "\n".join(keys.ljust(KEYS_WIDTH) + does for keys, does in KEYS)


@click.command(help=f"Watch the agents, read and prompt them, and answer them.\n\n\b\n{_KEY_LIST}")
def command() -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UserError("`top` needs a terminal. Use `petbridge ls`, or `requests --watch`.")
    top = Top(new_id=lambda: uuid.uuid4().hex)
    top.hear(hub.read_news(), time.time())
    while not isinstance(leaving := _show(top), Quit):
        try:
            parting = _go(leaving)
        except UserError as error:
            top.complain(str(error), time.time())
        else:
            if parting and parting.signal:
                return
    for text in top.unsent():
        click.echo(f"Not sent: {visible(text, keep=chr(10))}", err=True)
    if leaving.signal:
        sys.exit(128 + leaving.signal)


def _go(where: Attach | Jump | Command) -> Parting | None:
    if isinstance(where, Command):
        click.echo(visible(f"$ petbridge {shlex.join(where.arguments)}"))
        with suppress(KeyboardInterrupt, EOFError):
            subprocess.run([*module_command("petbridge"), *where.arguments], check=False)
            click.pause("Press a key to go back.")
        return None
    return (
        join(where.session) if isinstance(where, Attach) else jump(where.agent, in_new_window=True)
    )


def _show(top: Top) -> Attach | Jump | Command | Quit:
    """Run the screen until the person leaves it. Only during this call is `top` an approver."""
    with suppress(KeyboardInterrupt), borrow_terminal() as terminal:
        return trio.run(Loop(top, terminal).run)
    return Quit(signal.SIGINT)
