"""A separate listener for phones, on which no caller counts as local, and its route."""

import socket
import ssl
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import trio
from msgspec.structs import asdict, replace

from ding.errors import UserError
from petbridge.core.access import Scope
from petbridge.flow.context import Context
from petbridge.flow.signals import Signal
from petbridge.settings import editing, effective
from petbridge.settings.config import save_effective
from petbridge.settings.phone import Phone
from petbridge.web import browsers, server
from petbridge.web.routes import Ok, Routes
from petbridge.work.projects import config_file

# Seconds between checks of the certificate, and between tries to listen after a failure.
_RENEWAL_SECONDS, _RETRY_SECONDS = 3600, 15


class Opened(Ok):
    phone: Phone
    fingerprint: str
    # How many phones were signed out.
    signed_out: int


class _Listening(NamedTuple):
    listener: socket.socket
    tls: ssl.SSLContext | None


class PhoneListener:
    def __init__(self, context: Context) -> None:
        self._current, self.fingerprint = context.phone, ""
        self._context, self._problem = context, ""
        self._listening: _Listening | None = None
        self._changed = Signal()
        self._changing = trio.StrictFIFOLock()

    def report(self) -> dict[str, object]:
        return {"problems": [self._problem] if self._problem else []}

    async def run(self, application: Any) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._keep_open)
            while True:
                changed = self._changed.next()
                async with trio.open_nursery() as serving:
                    if listening := self._listening:
                        serving.start_soon(server.serve_afar, application, *listening)
                    await changed.wait()
                    serving.cancel_scope.cancel()

    async def change(self, wanted: Phone, save: Callable[[Phone], None]) -> None:
        """Apply and save new phone settings. On UserError, nothing has changed."""
        async with self._changing:
            old, known = self._listening, self._current.settings
            is_same_port = old and (wanted.way, _address(wanted)) == (known.way, _address(known))
            with ExitStack() as undo:
                new = (
                    old if is_same_port and wanted.port in (0, known.port) else self._listen(wanted)
                )
                if new and new is not old:
                    undo.callback(new.listener.close)
                    await self._load_certificate(new, wanted)
                if new:
                    wanted = _at_port(wanted, new.listener.getsockname()[1])
                await trio.to_thread.run_sync(save, wanted)
                undo.pop_all()
            self._current.settings, self._listening, self._problem = wanted, new, ""
            if new is not old:
                self._changed.fire()
                if old:
                    old.listener.close()

    def _listen(self, wanted: Phone) -> _Listening | None:
        if not wanted.way:
            return None
        listener = server.listen_tcp(_address(wanted), wanted.port, "it with `petbridge phone`")
        return _Listening(
            listener, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) if wanted.way == "lan" else None
        )

    async def _load_certificate(self, listening: _Listening, phone: Phone) -> None:
        if tls := listening.tls:
            home, now = self._context.home, self._context.intake.clock()
            self.fingerprint = await trio.to_thread.run_sync(_load, home, _address(phone), now, tls)

    async def _keep_open(self) -> None:
        """Renew the certificate, and retry listening: a laptop may start with no address."""
        while True:
            async with self._changing:
                try:
                    listening = self._listening or self._listen(self._current.settings)
                    is_new, self._listening = listening is not self._listening, listening
                    if listening:
                        await self._load_certificate(listening, self._current.settings)
                    self._problem = ""
                    if is_new:
                        self._changed.fire()
                except (UserError, OSError, ValueError) as error:
                    self._problem = f"The phone cannot reach the hub: {error}"
            await trio.sleep(_RETRY_SECONDS if self._problem else _RENEWAL_SECONDS)


def _load(home: Path, address: str, now: float, tls: ssl.SSLContext) -> str:
    # Imported on use, so that a hub without `phone --lan` does not load cryptography for it.
    from petbridge.web import certificate

    try:
        return certificate.load(home, address, now, tls)
    except ValueError:
        raise UserError(f"{address} is no IP address.") from None


def _address(phone: Phone) -> str:
    return urlsplit(phone.url).hostname or "" if phone.way == "lan" else "127.0.0.1"


def _at_port(phone: Phone, port: int) -> Phone:
    if phone.way != "lan":
        return replace(phone, port=port)
    host = f"[{address}]" if ":" in (address := _address(phone)) else address
    return replace(phone, port=port, url=f"https://{host}:{port}")


def routes(context: Context, door: PhoneListener) -> Routes:
    routes = Routes()

    def save(phone: Phone) -> None:
        file = config_file(context.home)
        editing.put_table(
            file, "phone", {key: value for key, value in asdict(phone).items() if value}
        )
        save_effective(
            context.home,
            replace(context.settings, phone=phone),
            effective.config_in_use(context.home),
        )

    @routes.post("/phone", Scope.SOCKET)
    async def phone(body: Phone) -> Opened:
        """Set how a phone reaches the hub, and save it in the config. No `way` signs phones out."""
        await door.change(body, save)
        phones = [] if body.way else [t for t in context.tokens.all() if browsers.is_phone(t.name)]
        for token in phones:
            context.tokens.revoke(token.id)
        await context.db.sync()
        return Opened(
            context.phone.settings, door.fingerprint if body.way == "lan" else "", len(phones)
        )

    return routes
