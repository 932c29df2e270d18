"""Access rules, with no I/O. The web layer supplies the facts about each request."""

import ipaddress
from enum import StrEnum
from functools import lru_cache
from urllib.parse import urlsplit

from msgspec import Struct


class Scope(StrEnum):
    EMIT = "emit"
    # Also allows acknowledging notifications.
    READ = "read"
    OPERATOR = "operator"
    # No token grants these two. Every caller has ANYONE, and only Unix socket callers have SOCKET.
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


def refused(message: str, code: str = "refused") -> Refusal:
    """Returns a 409: the target exists, but its current state does not allow the action."""
    return Refusal(409, code, message)


class Token(Struct, frozen=True):
    id: str
    name: str
    scopes: tuple[Scope, ...]
    created: str


# codex-pet-bridge's single token, `[bridge] token`. It never grants the operator scope.
SHARED_TOKEN = Token("shared", "shared", (Scope.EMIT, Scope.READ), "")


class Policy(Struct, frozen=True):
    # The hub can be reached from other machines.
    exposed: bool
    # The hub's own OS user needs no token to read and emit.
    open: bool
    public_origins: frozenset[str]
    allowed_origins: frozenset[str]


class Credentials(Struct, frozen=True):
    """The facts about a request that decide its access. `token` is set only if it is valid."""

    on_socket: bool = False
    # The request came over TCP from a program run by the hub's own OS user.
    from_owner: bool = False
    # The request came through a proxy or the phone's port, so its Host header proves nothing.
    is_relayed: bool = False
    host: str = ""
    origin: str | None = None
    token: Token | None = None
    token_in_header: bool = False


class Caller(Struct, frozen=True):
    scopes: frozenset[Scope]
    token: Token | None = None
    # The request was relayed, or its Host header is not loopback.
    from_afar: bool = False
    # The caller needs a token only because it is not the hub's own OS user.
    is_stranger: bool = False

    def require(self, scope: Scope) -> None:
        if scope in self.scopes:
            return
        if scope is Scope.SOCKET:
            raise Refusal(403, "forbidden", "This route is served only on the hub's socket.")
        if self.token is None and self.from_afar:
            raise _foreign_host()
        fix = f"Send a token with the {scope} scope: `petbridge token create --scope {scope}`."
        if scope is Scope.OPERATOR:
            fix += " Send the token in a header, and not from another origin's page."
        if self.is_stranger:
            fix = f"Without a token, the hub serves only the OS user that it runs as. {fix}"
        if self.token is None:
            raise Refusal(401, "unauthorized", fix)
        raise Refusal(403, "forbidden", fix)


def admit(policy: Policy, credentials: Credentials) -> Caller:
    """Returns the caller with its scopes. Raises Refusal if its Origin or Host is not allowed."""
    check_origin(policy, credentials)
    at_home = credentials.origin is None or _is_own(policy, credentials)
    from_afar = credentials.is_relayed or not _names_loopback(
        f"//{credentials.host or 'localhost'}"
    )
    if from_afar and credentials.token is None:
        # This blocks DNS rebinding to 127.0.0.1. An exposed hub still serves its pages, because a
        # phone must load them to get a token.
        if not policy.exposed:
            raise _foreign_host()
        return Caller(frozenset({Scope.ANYONE}), from_afar=True)
    if credentials.on_socket and credentials.origin is None:
        return Caller(_ALL_SCOPES)
    is_owner = credentials.from_owner and not credentials.is_relayed
    is_stranger = policy.open and not (credentials.on_socket or is_owner)
    scopes = set(OPEN_SCOPES if policy.open and not is_stranger else {Scope.ANYONE})
    if credentials.token:
        scopes.update(credentials.token.scopes)
    if Scope.OPERATOR in scopes:
        scopes |= OPEN_SCOPES
        if not (credentials.token_in_header and at_home):
            scopes.remove(Scope.OPERATOR)
    return Caller(frozenset(scopes), credentials.token, from_afar, is_stranger)


def check_origin(policy: Policy, credentials: Credentials) -> None:
    origin = credentials.origin
    if origin is None or _is_own(policy, credentials) or _names_loopback(origin):
        return
    if not policy.allowed_origins & {origin.lower(), "*"}:
        message = "Pages of this origin may not call the hub. See [bridge] allowed_origins."
        raise Refusal(403, "forbidden", message)


def origin_of(url: str) -> str:
    """Returns the URL's origin, as a browser would send it in the Origin header."""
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
    own = (f"http://{credentials.host.lower()}", *policy.public_origins)
    return bool(credentials.origin) and str(credentials.origin).lower() in own


def _foreign_host() -> Refusal:
    return Refusal(
        403, "forbidden", "A Host that is not loopback, or a proxy, needs a valid token."
    )
