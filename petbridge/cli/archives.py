"""What `usage` and `search` share: a line of progress, and asking the linked hosts."""

import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import quote

import click

from ding.errors import UserError
from petbridge import client
from petbridge.cli.named import Json, span, tell

_QUIET_SECONDS = 0.5

since_option = click.option(
    "--since", metavar="SPAN", callback=span, help="How far back, such as 7d. Default: all."
)
here_option = click.option("--here", is_flag=True, help="This machine alone, and no linked host.")


class ProgressLine:
    """A percentage on standard error, shown only on a terminal and once the work takes a while."""

    def __init__(self) -> None:
        self._due, self._is_shown = time.monotonic() + _QUIET_SECONDS, False

    def advance(self, done: int, total: int) -> None:
        if time.monotonic() >= self._due and sys.stderr.isatty():
            self._due, self._is_shown = time.monotonic() + 0.1, True
            click.echo(
                f"\rReading conversations: {done / max(total, 1):.0%}\x1b[K", err=True, nl=False
            )

    def clear(self) -> None:
        if self._is_shown:
            click.echo("\r\x1b[K", err=True, nl=False)
        self._is_shown = False


def from_hosts(method: str, path: str, body: Json | None = None) -> Iterator[tuple[str, Json]]:
    """Yield each linked host's name and reply. A host that fails is skipped with a warning."""
    hosts = []
    with suppress(client.HubDown):
        hosts = [host["name"] for host in client.call("GET", "/hosts")["hosts"]]
    for host in hosts:
        try:
            yield (
                host,
                client.call(method, f"/hosts/{quote(host, safe='')}{path}", body, timeout=620),
            )
        except UserError as error:
            tell(f"{host} is left out. {error}")


def tell_skipped(count: int) -> None:
    tell(f"Skipped {count} damaged or half-written line{'s' * (count > 1)}." if count else "")
