"""The kinds of value that settings hold."""

from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=1, le=100_000_000)]
Port = Annotated[int, Meta(ge=0, le=65535)]


class Table(Struct, frozen=True, kw_only=True):
    """One table of the file. `__post_init__` raises ValueError for values that do not fit."""


class Span(float):
    """Seconds, written with a unit: "500ms", "30s", "2m", "1h", "7d"."""


class Secret(str):
    """A string that is left out of `settings.json` and out of tracebacks."""

    def __repr__(self) -> str:
        return "Secret(...)"


def check_url(key: str, url: str, schemes: tuple[str, ...] = ("http", "https")) -> None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in schemes and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not url.isprintable() or " " in url:
        raise ValueError(f"{key} must be an address such as {schemes[0]}://HOST:PORT")
