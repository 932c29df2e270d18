"""Printing a worktree's setup output during a launch, and cancelling the setup on Ctrl-C."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import quote

import click

from ding.errors import UserError
from ding.text import visible
from petbridge import client


@contextmanager
def followed(host: str) -> Iterator[str]:
    """Yields the `setupId` to send with the launch. `host` is empty for this machine."""
    id = secrets.token_hex(8)
    follower = _Follower(f"/setups/{quote(f'{id}@{host}' if host else id, safe='')}")
    threading.Thread(target=follower.follow, daemon=True).start()
    try:
        yield id
    except KeyboardInterrupt:
        with suppress(UserError):
            client.call("POST", f"{follower.route}/cancel", {})
        raise
    finally:
        follower.finish()


class _Follower:
    def __init__(self, route: str) -> None:
        self.route = route
        self._count = 0
        self._is_over = False
        self._printing = threading.Lock()

    def follow(self) -> None:
        while not self._is_over:
            self._fetch(seconds=20)

    def finish(self) -> None:
        """Fetch once more, since the launch's reply can arrive before the setup's last lines."""
        if not self._is_over:
            self._fetch(seconds=0)
        with self._printing:
            self._is_over = True

    def _fetch(self, seconds: int) -> None:
        query = f"after={self._count}&wait={seconds}"
        try:
            reply = client.call("GET", f"{self.route}/progress?{query}", timeout=seconds + 10)
        except UserError:  # The launch itself reports what is wrong.
            self._is_over = True
            return
        with self._printing:
            if not self._is_over and (new := reply["count"] - self._count) > 0:
                for line in reply["lines"][-new:]:
                    click.echo(visible(f"  {line}"), err=True)
                self._count = reply["count"]
            self._is_over |= reply["done"]
