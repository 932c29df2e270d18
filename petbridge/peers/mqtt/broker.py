"""One connection to the broker: paho-mqtt driven by Trio, with no thread once connected."""

import socket
import ssl
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

import trio
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from petbridge.flow.network import describe_failure
from petbridge.flow.signals import Signal
from petbridge.settings.fleet import Fleet

# Seconds. After 1.5 times this in silence, the broker publishes the hub's last will.
KEEP_ALIVE = 10

# Called with the topic, the payload, and whether the message is the broker's retained copy.
OnMessage = Callable[[str, bytes, bool], None]


class BrokerLost(Exception):
    """The connection to the broker failed. The message gives the cause, and never a password."""


class BrokerClient:
    def __init__(self, settings: Fleet, client_id: str, on_message: OnMessage) -> None:
        self._client = Client(CallbackAPIVersion.VERSION2, client_id, reconnect_on_failure=False)
        self._settings = settings
        self._accepted = trio.Event()
        self._unconfirmed: set[int] = set()
        self._confirmed = Signal()
        self._writable = Signal()

        def connected(
            _client: Any, _data: Any, _flags: Any, reason: ReasonCode, _more: Any
        ) -> None:
            if reason.is_failure:
                raise BrokerLost(f"it refused the login ({reason}). Check username and password")
            self._accepted.set()

        def received(_client: Any, _data: Any, message: MQTTMessage) -> None:
            on_message(message.topic, bytes(message.payload), bool(message.retain))

        def confirmed(_client: Any, _data: Any, number: int, _reason: Any, _more: Any) -> None:
            self._unconfirmed.discard(number)
            self._confirmed.fire()

        self._client.on_connect = connected
        self._client.on_message = received
        self._client.on_publish = confirmed

    @asynccontextmanager
    async def connected(self, will_topic: str, will: bytes) -> AsyncIterator[None]:
        """Stay connected during the block. Raises BrokerLost, perhaps in an exception group.

        No DISCONNECT is sent on leaving, so the broker publishes the will.
        """
        self._client.will_set(will_topic, will, qos=1, retain=True)
        connection = await trio.to_thread.run_sync(self._connect, abandon_on_cancel=True)
        # With this set, paho leaves all writing to `_write`.
        self._client.on_socket_register_write = lambda *_: self._writable.fire()
        # paho closes its socket when it fails, so the tasks wait on a copy that outlasts them.
        copy = socket.fromfd(connection.fileno(), connection.family, connection.type)
        with connection, copy:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._read, connection, copy)
                nursery.start_soon(self._write, copy)
                nursery.start_soon(self._keep_alive)
                await self._accepted.wait()
                yield
                nursery.cancel_scope.cancel()

    def subscribe(self, filters: Iterable[str]) -> None:
        self._client.subscribe([(name, 1) for name in filters])

    async def publish(self, messages: dict[str, bytes]) -> None:
        """Publish retained messages. Waits until the broker confirms all, so none pile up here."""
        for topic, payload in messages.items():
            self._unconfirmed.add(self._client.publish(topic, payload, qos=1, retain=True).mid)
        async for _ in self._confirmed:
            if not self._unconfirmed:
                return

    def _connect(self) -> socket.socket:
        settings, address = self._settings, urlsplit(self._settings.broker)
        secure = address.scheme == "mqtts"
        try:
            if secure:
                self._client.tls_set_context(ssl.create_default_context(cafile=settings.ca))
            if settings.username:
                self._client.username_pw_set(settings.username, str(settings.password))
            port = address.port or (8883 if secure else 1883)
            self._client.connect(address.hostname or "", port, KEEP_ALIVE)
        except ssl.SSLCertVerificationError as error:
            problem = f"its certificate is not trusted ({error.verify_message}). Check ca"
            raise BrokerLost(problem) from None
        except FileNotFoundError:
            raise BrokerLost(f"the ca file {settings.ca} does not exist") from None
        except (ssl.SSLError, UnicodeError) as error:
            raise BrokerLost(str(error)) from None
        except OSError as error:
            raise BrokerLost(describe_failure(error)) from None
        connection = self._client.socket()
        if not isinstance(connection, socket.socket):
            raise BrokerLost("it closed the connection")
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    async def _read(self, connection: socket.socket, copy: socket.socket) -> None:
        while True:
            # TLS may hold bytes that the kernel no longer reports.
            if isinstance(connection, ssl.SSLSocket) and connection.pending():
                await trio.lowlevel.checkpoint()
            else:
                await trio.lowlevel.wait_readable(copy)
            self._check(self._client.loop_read())

    async def _write(self, copy: socket.socket) -> None:
        async for _ in self._writable:
            while self._client.want_write():
                await trio.lowlevel.wait_writable(copy)
                self._check(self._client.loop_write())

    async def _keep_alive(self) -> None:
        while True:
            await trio.sleep(KEEP_ALIVE / 4)
            self._check(self._client.loop_misc())

    def _check(self, code: MQTTErrorCode) -> None:
        if code or self._client.socket() is None:
            raise BrokerLost("the connection was lost")
