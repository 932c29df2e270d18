"""The command line of the system's `ssh`, and what its failures mean. Quick to import."""

import os
import re
import shlex
from collections.abc import Sequence

from ding.text import shorten, visible
from petbridge.settings.hosts import Host

# Given first, so they win over the user's config. None of them is about host keys.
_OPTIONS = (
    "BatchMode=yes",
    "ForwardAgent=no",
    "ForwardX11=no",
    "ClearAllForwardings=yes",
    "Tunnel=no",
    "RemoteCommand=none",
    # A connection that the user has open is shared. Ours never is, since we may end it at any time.
    "ControlMaster=no",
    "ConnectTimeout=10",
    "ServerAliveInterval=15",
)

_NO_KEY = r"Permission denied \(|Too many authentication failures"
# By what `ssh` or the far shell wrote. The first that is found wins.
_CAUSES = {
    r"IDENTIFICATION HAS CHANGED|REVOKED HOST KEY": (
        "the host key of {name} has changed. Find out why, then check it with `ssh {ssh}`."
    ),
    r"Host key verification failed": (
        "the host key of {name} is unknown. Check and accept it once, with `ssh {ssh}`."
    ),
    _NO_KEY: (
        "{name} takes no key of yours, and a link never asks for a password. Install one with "
        "`ssh-copy-id {ssh}`. One with a passphrase must be in the hub's ssh-agent."
    ),
    r"No such command .link.": (
        "the petbridge on {name} is too old: it lacks links to other hosts. Upgrade it there."
    ),
}
NOT_FOUND = 127
_NO_PETBRIDGE = (
    "there is no `{command}` on {name}. Install petbridge there, or give its path with "
    "--command, such as '~/.local/bin/petbridge'."
)


def command_line(
    host: Host, words: Sequence[str], *, terminal: bool = False, mark: str | None = None
) -> list[str]:
    """Runs `petbridge WORDS` on the host. `mark` is a variable that is set for it there."""
    options = [word for option in _OPTIONS for word in ("-o", option)]
    own = [os.path.expanduser(word) for word in shlex.split(host.ssh)]
    there = f"{f'env {mark}=1 ' if mark else ''}{host.command} {shlex.join(words)}"
    return ["ssh", *options, "-t" if terminal else "-T", *own, there]


def environment() -> dict[str, str]:
    """The `ssh` of a jump host is not in batch mode, and must not open a password dialog."""
    return {**os.environ, "SSH_ASKPASS_REQUIRE": "never"}


def was_refused(errors: str) -> bool:
    return bool(re.search(_NO_KEY, errors))


def cause_of(host: Host, status: int | None, errors: str) -> str:
    """Why `ssh` ended, and the fix. `errors` may hold any text of the far side's."""
    known = (cause for mark, cause in _CAUSES.items() if re.search(mark, errors))
    if cause := next(known, _NO_PETBRIDGE if status == NOT_FOUND else ""):
        return cause.format(name=host.label, ssh=host.ssh, command=host.command)
    last = errors.strip().rpartition("\n")[2].removeprefix("Error: ")
    return f"{visible(shorten(last, 300)).rstrip('.') or 'the connection closed'}."
