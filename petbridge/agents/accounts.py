"""Which account and endpoint an agent runs with, as its environment and flags say. No I/O.

Paths are stored. Of an endpoint's address, or a flag that may hold a secret, only a digest is.
"""

import hashlib
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

from msgspec import Struct

from ding.errors import UserError
from petbridge.connectors.connector import Connector

# What stands in a stored command for a value that may hold a secret.
WITHHELD = re.compile(r"<secret:[0-9a-f]{16}>")
_SECRET_NAME = r"(?i:key|token|secret|password|credentials?|headers?|proxy)"
_SECRET_OPTION = re.compile(rf"--[\w-]*{_SECRET_NAME}")
_SECRET_WORD = re.compile(
    rf"""
    {_SECRET_NAME}\s*=                                 # --api-key=K, or MY_TOKEN=K after `env`
    | (^|(?<!approval_policy)(?<!"granular")=)\s*[{{\[]  # inline JSON or TOML, but no Codex policy
    | ://[^/\s]*@ | ://\S*\?                           # a URL with a password or a query
    | \.[\w"'-]+\s*=(?!\s*(true|false|\d+)$)           # Codex's -c mcp_servers.x.env.NAME=K
    """,
    re.VERBOSE,
)
# What stays readable before a digest: `name=`, a short option, or nothing.
_KEPT_PREFIX = re.compile(r"[\w.-]+=|-[a-z]|")


class Account(Struct, frozen=True, omit_defaults=True):
    # The vendor's `folder_variables` and `endpoint_variables` that were set.
    folders: dict[str, str] = {}
    endpoints: dict[str, str] = {}


def account_in(env: Mapping[str, str], connector: Connector) -> Account:
    return Account(
        {name: env[name] for name in connector.folder_variables if env.get(name)},
        {name: _digest(env[name]) for name in connector.endpoint_variables if env.get(name)},
    )


def with_account(env: Mapping[str, str], account: Account, connector: Connector) -> dict[str, str]:
    """Raises UserError if `env` would send the conversation to another endpoint."""
    now = account_in(env, connector).endpoints
    if changed := sorted({name for name, _ in now.items() ^ account.endpoints.items()}):
        raise UserError(
            f"it ran with another value of {', '.join(changed)}, so its conversation would go "
            "to another endpoint. Resume it from a shell where that is as it was. To move it on "
            f"purpose, give {connector.title}'s own flag for resuming to `petbridge start`."
        )
    others = {k: v for k, v in env.items() if k not in connector.folder_variables}
    return others | account.folders


def without_secrets(command: Sequence[str]) -> tuple[str, ...]:
    """Returns the same number of words, with a digest for each value that may hold a secret."""
    return tuple(_stored(word, before) for before, word in pairwise(("", *command)))


def with_secrets(stored: Sequence[str], command: Sequence[str]) -> tuple[str, ...]:
    """Undoes `without_secrets`, for those values that `command` has too."""
    known = dict(zip(without_secrets(command), command, strict=True))
    return tuple(known.get(word, word) for word in stored)


def _stored(word: str, before: str) -> str:
    if _SECRET_OPTION.fullmatch(before) and not word.startswith("--"):
        return f"<secret:{_digest(word)}>"
    name = _KEPT_PREFIX.match(word) if _SECRET_WORD.search(word) else None
    return f"{name[0]}<secret:{_digest(word)}>" if name else word


def _digest(value: str) -> str:
    return hashlib.sha256(value.encode(errors="replace")).hexdigest()[:16]
