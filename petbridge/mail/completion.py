"""Shell completion of inbox names."""

import click

from ding.mail.inbox import inboxes
from petbridge.mail.far_names import far_agents
from petbridge.settings.mail import mail_root


def complete_inbox(_: click.Context, __: click.Parameter, begun: str) -> list[str]:
    names = [inbox.agent for inbox in inboxes(mail_root())]
    names += [agent["mail"]["inbox"] for agent in far_agents() if agent["mail"]]
    return [name for name in names if name.startswith(begun)]
