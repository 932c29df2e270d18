"""The process that keeps one session. Its standard output is a socket to whoever started it."""

import contextlib
import json
import logging
import os
import signal
import socket
import time
from pathlib import Path

import msgspec
import trio

from ding.errors import UserError
from ding.mail.inbox import Inbox
from ding.mail.status import show_gone
from ding.session import folder, wire
from ding.session.address import SessionFiles
from ding.session.clients import MAX_BACKLOG, Client, Clients
from ding.session.companion import Companion
from ding.session.info import Exit, SessionInfo
from ding.session.requests import handle
from ding.session.session import MAX_UNREAD_INPUT, Session
from ding.session.ssh_agent import SshAgentLink
from ding.session.start import HostConfig
from ding.terminal.facts import Display

MAX_CLIENTS = 64
# How long clients get to read the last output.
_FAREWELL_SECONDS = 5
log = logging.getLogger(__name__)


class StopRequest:
    """A request to end the program, which others may wait on."""

    def __init__(self) -> None:
        self.asked, self.done = trio.Event(), trio.Event()
        self.restart = self.shut_down = False
        self.outcome: SessionInfo | UserError | None = None


class SessionHost:
    def __init__(
        self,
        order: HostConfig,
        ssh_agent: SshAgentLink,
        starter: socket.socket,
        companion: Companion,
    ) -> None:
        self._home, self._spec, self._env = Path(order.home), order.spec, ssh_agent.env
        self._companion, self._ssh_agent = companion, ssh_agent
        self.clients = Clients()
        self._address = SessionFiles(
            self._home, self._spec.name, order.lock, MAX_CLIENTS, self._restored
        )
        self._ending = StopRequest()
        try:
            self._begin(order.attach.display if order.attach else Display())
        except (UserError, OSError):
            self._address.stop_listening()
            raise
        self._starter = self._greet(starter)
        if order.attach:
            self.clients.attach(self._starter, order.attach)
            self.session.repaint(self._starter)

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._end_on_signal)
            nursery.start_soon(self._serve, self._starter)
            async with trio.open_nursery() as listening:
                listening.start_soon(self._accept, nursery)
                info = await self._keep()
                listening.cancel_scope.cancel()
            show_gone(Inbox(Path(self._spec.root), self._spec.inbox))
            # Release the name before reporting the exit, so that clients can reuse it at once.
            self._address.close()
            self._ending.outcome = self._ending.outcome or info
            self._ending.done.set()
            await self._say_farewell(info)
            nursery.cancel_scope.cancel()

    async def end(self, *, restart: bool) -> SessionInfo:
        ending = self._ending
        ending.restart = restart and (ending.restart or not ending.asked.is_set())
        ending.asked.set()
        await ending.done.wait()
        if not isinstance(ending.outcome, SessionInfo):
            raise UserError(str(ending.outcome))
        return ending.outcome

    def follow_ssh_agent(self) -> None:
        self._ssh_agent.follow(self.clients.ssh_agents())

    def _restored(self) -> None:
        self.follow_ssh_agent()
        self.session.restored_at = time.time()
        self.session.wake()

    def _begin(self, display: Display) -> SessionInfo:
        spec = self._spec
        if spec.launch and spec.launch.companion:
            spec = msgspec.structs.replace(spec, launch=self._companion.launch)
        self.session = Session(
            self._home, spec, self._env, display, self.clients, self._address.note_mode
        )
        if spec.launch and spec.launch.on_restart:
            again = msgspec.structs.replace(spec.launch, command=spec.launch.on_restart)
            self._spec = msgspec.structs.replace(self._spec, launch=again)
        info = self.session.publish()
        self._address.write(folder.Record(self._spec, info, mark=self.session.child.mark))
        for client in self.clients.attached:
            self.session.repaint(client)
        return info

    async def _keep(self) -> SessionInfo:
        """Run the program, and again for each restart."""
        while True:
            session, ending = self.session, self._ending
            info = session.finish(await self._run_to_exit(session))
            screen = session.emulator.screen.text()
            try:
                self._address.write(folder.Record(self._spec, info, screen))
                if not ending.restart:
                    return info
                ending.outcome = self._begin(session.emulator.display)
            except (UserError, OSError) as error:
                log.error("%s", error)
                ending.outcome = UserError(str(error)) if ending.restart else info
                return info
            self._ending = StopRequest()
            ending.done.set()

    async def _run_to_exit(self, session: Session) -> Exit:
        async def kill_when_asked() -> None:
            await self._ending.asked.wait()
            with trio.CancelScope(shield=True):  # the program's children may outlive it
                await session.child.kill()

        with trio.open_signal_receiver(signal.SIGCHLD) as signals:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(session.run)
                nursery.start_soon(kill_when_asked)
                nursery.start_soon(self._address.save_modes)
                nursery.start_soon(self._companion.keep)
                while (ending := session.child.poll()) is None:
                    await anext(signals)
                nursery.cancel_scope.cancel()
        assert ending
        await self._companion.stop(with_family=ending.killed)
        # Start the companion before publishing the exit, so a restarting session never looks ended.
        if self._ending.restart:
            await self._companion.start()
        return msgspec.structs.replace(ending, shut_down=self._ending.shut_down)

    async def _end_on_signal(self) -> None:
        with trio.open_signal_receiver(signal.SIGTERM, signal.SIGHUP) as signals:
            async for _ in signals:
                self._ending.shut_down = True
                await self.end(restart=False)

    async def _say_farewell(self, info: SessionInfo) -> None:
        for client in self.clients.attached:
            if client.skipped:
                self.session.repaint(client)
            client.send(wire.Info(info))
        with trio.move_on_after(_FAREWELL_SECONDS):
            await self.clients.wait_until_gone()

    async def _accept(self, nursery: trio.Nursery) -> None:
        while True:
            connection = await self._address.accept()
            if len(self.clients) < MAX_CLIENTS:
                nursery.start_soon(self._serve, self._greet(connection))
                continue
            with connection, contextlib.suppress(OSError):
                reason = f"Session {self._spec.name} has {MAX_CLIENTS} clients, the most it takes."
                connection.send(wire.encode(wire.Refused(reason)))

    def _greet(self, connection: socket.socket) -> Client:
        client = Client(connection, self._catch_up)
        self.clients.add(client)
        client.send(wire.Hello())
        return client

    async def _serve(self, client: Client) -> None:
        with client.connection:
            try:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(client.outlet.run)
                    await self._listen_to(client)
                    nursery.cancel_scope.cancel()
            except Exception:  # whatever one client does, the program and the others carry on
                log.exception("Dropped a client")
            finally:
                self.clients.remove(client)
                if client.attachment:
                    self.follow_ssh_agent()
                self.session.update_banner()
                self.session.follow_leader()

    async def _listen_to(self, client: Client) -> None:
        connection, decoder = client.connection, wire.Decoder()
        with contextlib.suppress(ConnectionError, wire.WireError):
            while True:
                await trio.lowlevel.wait_readable(connection)
                if not (data := connection.recv(1 << 16)):
                    return
                for item in decoder.feed(data):
                    try:
                        await handle(self, client, item)
                    except UserError as error:
                        client.send(wire.Refused(str(error)))
                    # Pause a client that reads no replies, or types faster than the program reads.
                    if not isinstance(item, bytes):
                        if client.outlet.backlog > MAX_BACKLOG and not client.attachment:
                            await client.outlet.flush()
                    elif self.session.child.input.backlog > MAX_UNREAD_INPUT:
                        await self.session.child.input.flush()

    def _catch_up(self, client: Client) -> None:
        self.clients.note_progress(client)
        if client.skipped and not client.outlet.backlog:
            client.skipped = False
            if client.attachment:
                self.session.repaint(client)
            if client.wants_reports:
                client.send(wire.Info(self.session.publish()))


async def serve() -> None:
    starter = socket.socket(fileno=os.dup(1))
    os.dup2(2, 1)
    with starter.makefile("rb") as lines:
        fields, env = json.loads(lines.readline())
    order = msgspec.convert(fields, HostConfig)
    os.chdir("/")
    ssh_agent = SshAgentLink(Path(order.home), order.spec.name, env)
    ssh_agent.follow([])
    companion = Companion(Path(order.home), order.spec, ssh_agent.env)
    try:
        await companion.start()
        host = SessionHost(order, ssh_agent, starter, companion)
    except (UserError, OSError) as error:
        await companion.stop()
        os.close(order.lock)
        starter.send(wire.encode(wire.Refused(str(error))))
    else:
        await host.run()
