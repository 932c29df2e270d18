"""Permission requests that wait for a person."""

from typing import Literal

from msgspec import Struct

Verdict = Literal["allow", "deny"]


class Approval(Struct, frozen=True, kw_only=True, rename="camel"):
    """What a surface inside the hub may know of a request. What is asked is kept apart."""

    # Short ASCII, since people type it and devices echo it. Never used twice.
    id: str
    time: str
    # The asking agent's key, name and source.
    agent: str
    name: str
    source: str
    tool: str


class Decision(Struct, frozen=True):
    verdict: Verdict
    surface: str
    reason: str = ""


class Decided(Struct, frozen=True):
    """The lasting record of a decision. It never holds what was asked."""

    id: str
    time: str
    name: str
    source: str
    tool: str
    verdict: Verdict
    surface: str
