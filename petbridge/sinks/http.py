"""Calling one sink's server. No redirect is followed."""

import base64
import ssl
import time
from collections.abc import Mapping
from contextlib import aclosing, suppress
from email.utils import parsedate_to_datetime
from typing import Any, cast
from urllib.parse import SplitResult, quote, unquote, urlsplit

# httpx's engine. httpx itself would add 4 MB to the hub, and logs every URL.
import httpcore
import trio

from petbridge import __version__
from petbridge.core.access import is_loopback
from petbridge.flow.network import describe_failure
from petbridge.settings.sinks import Addressed
from petbridge.sinks.kind import Failed, Refused

PASSING_4XX = (408, 425, 429)
LONGEST_RETRY_AFTER = 3600.0
MAX_REPLY = 64 * 1024
REPLY_TIMEOUT = 0.25
_BROKEN = (httpcore.NetworkError, httpcore.ProtocolError, httpcore.ProxyError, OSError)
_HINTS = {
    **dict.fromkeys((301, 302, 303, 307, 308), ", a redirect: set url to the final address"),
    **dict.fromkeys((401, 403), ": check token"),
    404: ": check url",
}


class Server:
    def __init__(self, sink: Addressed, headers: Mapping[str, str] | None = None) -> None:
        self.url = url = urlsplit(sink.url)
        self._headers = {
            "Host": url.netloc.rpartition("@")[2],
            "Content-Type": "application/json",
            "User-Agent": f"petbridge/{__version__}",
            **(headers or {}),
        }
        if sink.token:
            self._headers["Authorization"] = f"Bearer {sink.token}"
        elif login := _login(url):
            self._headers["Authorization"] = f"Basic {base64.b64encode(b':'.join(login)).decode()}"
        proxy = proxy_for(url)
        self._socks = bool(proxy and not proxy.url.scheme.startswith(b"http"))
        self._pool = httpcore.AsyncConnectionPool(
            ssl_context=httpcore.default_ssl_context() if url.scheme == "https" else None,
            proxy=proxy,
            keepalive_expiry=4,
        )

    async def aclose(self) -> None:
        with trio.CancelScope(shield=True):
            await self._pool.aclose()

    async def call(self, method: str, path: str, body: bytes = b"", key: str = "") -> None:
        """Raises Failed unless the reply is a 2xx."""
        if self._socks:
            raise Failed("only HTTP proxies are supported: set https_proxy or no_proxy")
        target = (path or "/") + (self.url.query and f"?{self.url.query}")
        url = httpcore.URL(
            scheme=self.url.scheme, host=self.url.hostname or "", port=self.url.port, target=target
        )
        headers = self._headers | ({"Idempotency-Key": quote(key, safe=":")} if key else {})
        try:
            async with self._pool.stream(
                method, url, headers=[*headers.items()], content=body
            ) as reply:
                await _drain(reply)
        except _BROKEN as error:
            raise Failed(_cause(error)) from None
        check_status(reply.status, {k.lower(): v for k, v in reply.headers}, time.time())


def check_status(status: int, headers: Mapping[bytes, bytes], now: float) -> None:
    if 200 <= status < 300:
        return
    cause = f"the server said {status}{_HINTS.get(status, '')}"
    if 400 <= status < 500 and status not in PASSING_4XX:
        raise Refused(cause, status)
    raise Failed(cause, retry_after(headers.get(b"retry-after", b"").decode("latin-1"), now))


def retry_after(value: str, now: float) -> float:
    """Returns the seconds to wait for a Retry-After number or date, or 0 if it is neither."""
    try:
        wait = int(value) if value.isdecimal() else parsedate_to_datetime(value).timestamp() - now
    except (ValueError, OverflowError):
        return 0
    return min(max(wait, 0), LONGEST_RETRY_AFTER)


def proxy_for(url: SplitResult) -> httpcore.Proxy | None:
    if is_loopback(url.hostname or ""):
        return None
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    address = proxies.get(url.scheme) or proxies.get("all")
    if not address or proxy_bypass(url.netloc.rpartition("@")[2]):
        return None
    address = address if "://" in address else f"http://{address}"
    return httpcore.Proxy(address, auth=_login(urlsplit(address)))


def _login(url: SplitResult) -> tuple[bytes, bytes] | None:
    if url.username is None:
        return None
    return unquote(url.username).encode(), unquote(url.password or "").encode()


async def _drain(reply: httpcore.Response) -> None:
    """Read a short reply to its end, so that the connection can be used again."""
    left = MAX_REPLY
    # Only the status matters, so a body that breaks off is no failure.
    with suppress(*_BROKEN), trio.move_on_after(REPLY_TIMEOUT):
        async with aclosing(cast(Any, reply.aiter_stream())) as chunks:
            async for chunk in chunks:
                if (left := left - len(chunk)) < 0:
                    break


def _cause(error: BaseException) -> str:
    """Describe the innermost error. The outer ones quote the URL, which may hold a secret."""
    while inner := (
        error.exceptions[0]
        if isinstance(error, BaseExceptionGroup)
        else error.__cause__ or error.__context__
    ):
        error = inner
    if isinstance(error, ssl.SSLError):
        return f"TLS failed ({getattr(error, 'reason', None) or type(error).__name__})"
    if isinstance(error, OSError) and error.errno:
        return describe_failure(error)
    return f"the connection failed ({type(error).__name__})"
