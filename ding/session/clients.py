"""A session host's clients, and what each is sent. A slow client delays no other."""

import contextlib
import math
import socket
from collections.abc import Callable, Iterator

import trio

from ding.session import wire
from ding.session.info import SessionInfo
from ding.session.outlet import Outlet
from ding.terminal.facts import Display
from ding.terminal.input import InputReader

# The fastest client paces the program, as a terminal would, unless that client stops reading.
BEHIND_BYTES = 64 << 10
STALL_SECONDS = 0.25
# A client with a larger backlog is sent nothing more, and is repainted once it has caught up.
MAX_BACKLOG = 256 << 10


class Client:
    def __init__(self, connection: socket.socket, on_progress: Callable[["Client"], None]) -> None:
        connection.setblocking(False)
        self.connection = connection
        self.outlet = Outlet(connection.fileno(), lambda: on_progress(self))
        self.wants_reports = False
        # From a supervisor: whether mail waits, for which this host may type a notice.
        self.offer: wire.MailOffer | None = None
        # Text that this client wants shown over the screen.
        self.banner: str | None = None
        self.attachment: wire.Attach | None = None
        self.keys = InputReader()
        self.swallowing = False  # whether the paste in progress is being dropped
        self.typed_at = self.attached_at = self.progress_at = -math.inf
        self.skipped = False

    @property
    def display(self) -> Display | None:
        """The client's display, or None unless the client is attached and may type."""
        attachment = self.attachment
        return attachment.display if attachment and not attachment.watch_only else None

    def send(self, item: wire.Message | bytes) -> None:
        self.outlet.write(wire.encode(item))

    def send_unless_behind(self, frame: bytes) -> None:
        self.skipped = self.skipped or self.outlet.backlog > MAX_BACKLOG
        if not self.skipped:
            self.outlet.write(frame)


class Clients:
    def __init__(self) -> None:
        self._all: list[Client] = []
        self.attached: list[Client] = []
        self._progress = trio.Event()

    def __iter__(self) -> Iterator[Client]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)

    def add(self, client: Client) -> None:
        self._all.append(client)

    def remove(self, client: Client) -> None:
        self._all.remove(client)
        self.attached = [other for other in self.attached if other is not client]
        self._progress.set()

    def attach(self, client: Client, attachment: wire.Attach) -> None:
        if client.attachment is None:
            self.attached.append(client)
        client.attachment, client.attached_at = attachment, trio.current_time()

    def leading_display(self) -> Display | None:
        """The display of the last client to type or, if none has typed, of the last to attach."""
        typists = (client for client in self.attached if client.display)
        leader = max(
            typists, key=lambda client: (client.typed_at, client.attached_at), default=None
        )
        return leader.display if leader else None

    def ssh_agents(self) -> list[str]:
        """The SSH agent sockets of the clients that may type, most recently attached first."""
        latest = sorted(self.attached, key=lambda client: client.attached_at, reverse=True)
        attachments = (client.attachment for client in latest if client.display)
        return [each.ssh_agent for each in attachments if each and each.ssh_agent]

    def banner(self) -> str | None:
        return next((client.banner for client in self._all if client.banner), None)

    def show(self, data: bytes) -> None:
        if data and self.attached:
            frame = wire.encode(data)
            for client in self.attached:
                client.send_unless_behind(frame)

    def publish(self, info: SessionInfo) -> None:
        frame = wire.encode(wire.Info(info))
        for client in self._all:
            if client.wants_reports:
                client.send_unless_behind(frame)

    def note_progress(self, client: Client) -> None:
        client.progress_at = trio.current_time()
        self._progress.set()

    async def wait_until_gone(self) -> None:
        """Hangs up on a client that only wants reports, once its backlog has been sent."""
        while self._all:
            for client in self._all:
                if client.wants_reports and not client.outlet.backlog:
                    with contextlib.suppress(OSError):
                        client.connection.shutdown(socket.SHUT_WR)
            self._progress = trio.Event()
            await self._progress.wait()

    async def keep_pace(self) -> None:
        """Return once a client has room for more, or all have stalled."""
        while self.attached and all(
            client.outlet.backlog > BEHIND_BYTES for client in self.attached
        ):
            deadline = max(client.progress_at for client in self.attached) + STALL_SECONDS
            if deadline <= trio.current_time():
                return
            self._progress = trio.Event()
            with trio.move_on_at(deadline):
                await self._progress.wait()
