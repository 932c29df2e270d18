"""The `[[host]]` tables."""

import shlex

from ding.mail.inbox import HOST
from petbridge.settings.fields import Table

MAX_HOSTS = 100


class Host(Table, frozen=True, kw_only=True):
    name: str
    # The words that would follow `ssh` in a shell: a destination, and any options.
    ssh: str
    # The command that runs petbridge in the remote host's shell.
    command: str = "petbridge"

    def __post_init__(self) -> None:
        if not HOST.fullmatch(self.name.lower()):
            raise ValueError('name must be 1 to 64 letters, digits, "-" or "_"')
        if not (self.ssh.isprintable() and _words(self.ssh)):
            raise ValueError('ssh must be what follows `ssh` in a shell, such as "me@box.example"')
        if not (self.command.isprintable() and self.command.strip()):
            raise ValueError('command must be one line, such as "~/.local/bin/petbridge"')

    @property
    def label(self) -> str:
        """The HOST in NAME@HOST. It is lower case, like an inbox's name."""
        return self.name.lower()


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return []
