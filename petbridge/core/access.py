"""Who may do what. Plain decisions: the web layer brings the request's facts."""

import ipaddress
from enum import StrEnum
from functools import lru_cache
from urllib.parse import urlsplit

from msgspec import Struct


class Scope(StrEnum):
    EMIT = "emit"
    # Includes acknowledging.
    READ = "read"
    OPERATOR = "operator"
    # No token grants these two: every caller has the first, and only the socket the second.
    ANYONE = "anyone"
    SOCKET = "socket"


OPEN_SCOPES = frozenset({Scope.ANYONE, Scope.EMIT, Scope.READ})
_ALL_SCOPES = frozenset(Scope)


class Refusal(Exception):
    """An HTTP error. `error` is a stable code; `message` names the cause and the fix."""

    def __init__(self, status: int, error: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.error = error
        self.message = message


class Token(Struct, frozen=True):
    id: str
    name: str
    scopes: tuple[Scope, ...]
    created: str


# The old contract's one token, `[bridge] token`. It never makes an operator.
SHARED_TOKEN = Token("shared", "shared", (Scope.EMIT, Scope.READ), "")


class Policy(Struct, frozen=True):
    # The hub can be reached from other machines.
    exposed: bool
    # Reading and emitting need no token.
    open: bool
    public_origin: str
    allowed_origins: frozenset[str]


class Credentials(Struct, frozen=True):
    """What a request shows of itself. `token` is the valid one that came with it, if any."""

    on_socket: bool = False
    host: str = ""
    origin: str | None = None
    token: Token | None = None
    token_in_header: bool = False


class Caller(Struct, frozen=True):
    scopes: frozenset[Scope]
    token: Token | None = None
    # Its Host header is not loopback.
    from_afar: bool = False

    def require(self, scope: Scope) -> None:
        if scope in self.scopes:
            return
        if scope is Scope.SOCKET:
            raise Refusal(403, "forbidden", "This route is served only on the hub's socket.")
        if self.token is None and self.from_afar:
            raise _foreign_host()
        fix = f"Send a token with the {scope} scope: `petbridge token create --scope {scope}`."
        if scope is Scope.OPERATOR:
            fix += " It counts only in a header, and not from another origin's page."
        if self.token is None:
            raise Refusal(401, "unauthorized", fix)
        raise Refusal(403, "forbidden", fix)


def admit(policy: Policy, credentials: Credentials) -> Caller:
    """The caller's rights. Raises Refusal for a request that may have none at all."""
    check_origin(policy, credentials)
    at_home = credentials.origin is None or _is_own(policy, credentials)
    from_afar = not _names_loopback(f"//{credentials.host or 'localhost'}")
    if from_afar and credentials.token is None:
        # A page that has rebound its own name to 127.0.0.1 gets nothing. A phone may load the
        # pages, since it has no token until it has.
        if not policy.exposed:
            raise _foreign_host()
        return Caller(frozenset({Scope.ANYONE}), from_afar=True)
    if credentials.on_socket and credentials.origin is None:
        return Caller(_ALL_SCOPES)
    scopes = set(OPEN_SCOPES if policy.open else {Scope.ANYONE})
    if credentials.token:
        scopes.update(credentials.token.scopes)
    if Scope.OPERATOR in scopes:
        scopes |= OPEN_SCOPES
        if not (credentials.token_in_header and at_home):
            scopes.remove(Scope.OPERATOR)
    return Caller(frozenset(scopes), credentials.token, from_afar)


def check_origin(policy: Policy, credentials: Credentials) -> None:
    origin = credentials.origin
    if origin is None or _is_own(policy, credentials) or _names_loopback(origin):
        return
    if not policy.allowed_origins & {origin.lower(), "*"}:
        message = "Pages of this origin may not call the hub. See [bridge] allowed_origins."
        raise Refusal(403, "forbidden", message)


def origin_of(url: str) -> str:
    """As a browser would send it."""
    parts = urlsplit(url.lower())
    if not parts.netloc:
        return url.lower()
    usual_port = {"http": ":80", "https": ":443"}.get(parts.scheme, "")
    return f"{parts.scheme}://{parts.netloc.removesuffix(usual_port)}"


def is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name.lower() == "localhost"


@lru_cache(maxsize=64)
def _names_loopback(url: str) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname or "")
    except ValueError:
        return False


def _is_own(policy: Policy, credentials: Credentials) -> bool:
    own = (f"http://{credentials.host.lower()}", policy.public_origin)
    return bool(credentials.origin) and str(credentials.origin).lower() in own


def _foreign_host() -> Refusal:
    return Refusal(403, "forbidden", "A Host that is not loopback needs a valid token.")
