"""Which account and endpoint an agent runs with, as its environment says. No I/O.

Paths are stored. An endpoint's address may hold a password, so only its digest is.
"""

import hashlib
from collections.abc import Mapping

from msgspec import Struct

from ding.errors import UserError
from petbridge.connectors.connector import Connector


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


def _digest(value: str) -> str:
    return hashlib.sha256(value.encode(errors="replace")).hexdigest()[:16]
