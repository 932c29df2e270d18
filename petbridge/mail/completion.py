"""Shell completion of inbox names."""

import click

from ding.mail.inbox import inboxes
from petbridge.settings.mail import mail_root


def complete_inbox(_: click.Context, __: click.Parameter, begun: str) -> list[str]:
    return [inbox.agent for inbox in inboxes(mail_root()) if inbox.agent.startswith(begun)]
