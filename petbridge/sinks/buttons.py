"""The tokens in a push's Approve and Deny buttons."""

import hmac
import secrets

from petbridge.core.requests import Verdict

# A new key for each run of the hub: buttons from an earlier run stop working.
_KEY = secrets.token_bytes(32)

ROUTE = "/buttons"


def token_for(approval: str, verdict: Verdict) -> str:
    """Returns a token for this verdict on this approval. It works once: an answer closes it."""
    return hmac.new(_KEY, f"{verdict} {approval}".encode(), "sha256").hexdigest()[:32]


def is_genuine(token: str, approval: str, verdict: Verdict) -> bool:
    return hmac.compare_digest(token.encode(), token_for(approval, verdict).encode())
