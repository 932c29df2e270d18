"""`petbridge status`."""

import time

import click

from ding.mail.inbox import STATUSES, Inbox, inboxes
from ding.mail.status import read_status, roster_entry, set_status
from petbridge.cli.far import also_far, far_inbox
from petbridge.cli.output import Styled, json_option, print_json, print_table
from petbridge.mail.completion import complete_inbox
from petbridge.settings.mail import mail_root, own_name

_COLOURS = {"available": "green", "busy": "yellow", "dnd": "red", "away": ""}


@click.command()
@click.argument("agent", required=False, shell_complete=complete_inbox)
@click.option("--set", "word", type=click.Choice(STATUSES, case_sensitive=False), help="Set it.")
@click.option("--all", "everyone", is_flag=True, help="List everyone's, even with $ST_AGENT set.")
@json_option
@also_far("agent", bare=far_inbox)
def command(agent: str | None, word: str | None, everyone: bool, as_json: bool) -> None:
    """Read or set an inbox's status. While it is busy or dnd, the agent is not told of new mail.

    AGENT defaults to $ST_AGENT. With neither, everyone's status is listed.
    """
    if everyone and (agent or word):
        raise click.UsageError("--all only lists: give it no AGENT and no --set.")
    name = None if everyone else agent or own_name()
    if word and not name:
        raise click.UsageError("Whose status? Name an inbox, or set ST_AGENT.")
    root, now = mail_root(), time.time()
    chosen = [Inbox(root, name)] if name else inboxes(root)
    if word:
        set_status(chosen[0], word)
    if as_json:
        print_json([roster_entry(inbox, now) for inbox in chosen])
    elif name:
        click.echo(read_status(chosen[0]).shown(now))
    elif chosen:
        entries = (roster_entry(inbox, now) for inbox in chosen)
        rows = (
            (e["identity"], Styled(e["status"], _COLOURS.get(e["status"], "dim")), str(e["inbox"]))
            for e in entries
        )
        print_table(("inbox", "status", "unread"), rows)
    else:
        click.echo(f"There is no inbox in {root} yet. `petbridge pty run` makes one.", err=True)
