"""The command line of the system's `ssh`, and what its failures mean. Quick to import."""

import base64
import json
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
    # Reuse a master connection that the user has open, but never become one: ours may end at any
    # time.
    "ControlMaster=no",
    "ConnectTimeout=10",
    "ServerAliveInterval=15",
)

PROGRAM = "ssh"
# The argv[0] of `ssh`. For a ProxyJump, `ssh` runs its argv[0] as a shell command, and passes no -o
# option on. With `ControlMaster auto` that jump would become the master of the user's own
# connections, and they would end with ours.
_OWN_NAME = f"{PROGRAM} -o ControlMaster=no"

_NO_KEY = r"Permission denied \(|Too many authentication failures"
# Keyed by a pattern in the error output of `ssh` or the far shell. The first match wins.
_CAUSES = {
    r"IDENTIFICATION HAS CHANGED|REVOKED HOST KEY": (
        "the host key of {name} has changed. Find out why, then check it with `ssh {ssh}`."
    ),
    r"Host key verification failed": (
        "the host key of {name} is unknown. Check and accept it once, with `ssh {ssh}`."
    ),
    _NO_KEY: (
        "{name} accepts none of your keys, and a link never asks for a password. Install one with "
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
    """Returns PROGRAM's argv to run `petbridge WORDS` on the host, with the variable `mark` set.

    The far shell may be of any kind, so the words must need no quoting. See `packed`.
    """
    options = [word for option in _OPTIONS for word in ("-o", option)]
    own = [os.path.expanduser(word) for word in shlex.split(host.ssh)]
    there = f"{f'env {mark}=1 ' if mark else ''}{host.command} {' '.join(words)}"
    return [_OWN_NAME, *options, "-t" if terminal else "-T", *own, there]


def packed(words: Sequence[str]) -> list[str]:
    """Encode a command so that it needs no quotes, which fish and tcsh each read differently."""
    return ["link", f"--run={base64.urlsafe_b64encode(json.dumps(words).encode()).decode()}"]


def unpacked(text: str) -> list[str]:
    return [str(word) for word in json.loads(base64.urlsafe_b64decode(text))]


def environment() -> dict[str, str]:
    """The `ssh` of a jump host is not in batch mode, and must not open a password dialog."""
    return {**os.environ, "SSH_ASKPASS_REQUIRE": "never"}


def was_refused(errors: str) -> bool:
    return bool(re.search(_NO_KEY, errors))


def cause_of(host: Host, status: int | None, errors: str) -> str:
    """Returns why `ssh` ended, and the fix. `errors` is untrusted text from the far side."""
    known = (cause for mark, cause in _CAUSES.items() if re.search(mark, errors))
    if cause := next(known, _NO_PETBRIDGE if status == NOT_FOUND else ""):
        return cause.format(name=host.label, ssh=host.ssh, command=host.command)
    last = errors.strip().rpartition("\n")[2].removeprefix("Error: ")
    return f"{visible(shorten(last, 300)).rstrip('.') or 'the connection closed'}."
