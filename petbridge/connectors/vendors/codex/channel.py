"""Codex's preferred channel: joining, as a second client, the app-server that its terminal uses."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import trio

from ding.session.folder import companion_socket
from ding.watch import Watcher
from petbridge.connectors.channel import Ability, ChannelKind, Conversation, Hub
from petbridge.connectors.install.setup import Setup
from petbridge.connectors.payload import at, items
from petbridge.connectors.records import read_whole
from petbridge.connectors.vendors.codex.follower import LOCKS, Follower
from petbridge.connectors.vendors.codex.rollout import home_of
from petbridge.connectors.vendors.codex.server import connect
from petbridge.connectors.vendors.codex.terminals import Terminal, clients_of_daemon
from petbridge.flow.signals import Signal

DAEMON_SOCKET = "app-server-control/app-server-control.sock"


class Private(NamedTuple):
    session: str


class Shared(NamedTuple):
    codex_home: Path


class AppServer(ChannelKind):
    name = "app-server"
    can = frozenset(Ability)
    tells_tools = True
    leaves_commands = True
    fix = "Start Codex with `petbridge pty run`, or with none of --no-daemon, -c and --enable."

    def __init__(self, codex_home: Path) -> None:
        self._codex_home = codex_home
        # By address, the conversations that are in a turn. See `Follower`.
        self._running: dict[Hashable, set[str]] = defaultdict(set)

    def addresses(self, home: Path, listed: Sequence[Conversation]) -> Iterable[Hashable]:
        homes = {self._codex_home, *(home_of(c.transcript) for c in listed if not c.session)}
        sessions = [Private(c.session) for c in listed if c.session]
        found = [*sessions, *(Shared(folder) for folder in homes if folder)]
        # Forget unlisted addresses, or a turn that `stop` cut would be reported as failed on
        # resume.
        for address in self._running.keys() - found:
            del self._running[address]
        return found

    async def dial(self, address: Hashable, hub: Hub) -> None:
        terminals: Callable[[], list[Terminal]]
        if isinstance(address, Private):
            session, socket = address.session, companion_socket(hub.home, address.session)
            await _until(socket.exists, [socket.parent])
            terminals = partial(list, [Terminal(pid=0)])
        else:
            assert isinstance(address, Shared)
            folder = address.codex_home
            session, socket = "", folder / DAEMON_SOCKET
            folders = [folder.parent, folder, socket.parent, folder / LOCKS]
            await _until(partial(_may_join, folder, hub.home), folders)
            terminals = partial(clients_of_daemon, folder)
        try:
            async with connect(socket) as server:
                await Follower(server, hub, session, terminals, self._running[address]).run()
        except* (ConnectionRefusedError, FileNotFoundError):
            pass  # A server that was killed has left its socket behind.


def _may_join(codex_home: Path, home: Path) -> bool:
    """Whether the hub may join the daemon: our hooks are installed, and a terminal has joined.

    The hub must not be first, since the daemon tells OpenAI that all its threads come from its
    first client.
    """
    socket = codex_home / DAEMON_SOCKET
    try:
        began = socket.lstat().st_mtime
        in_use = any(lock.stat().st_mtime >= began for lock in (codex_home / LOCKS).glob("0*.lock"))
    except OSError:
        return False
    groups = items(at(read_whole(str(codex_home / "hooks.json")), "hooks", "Stop"))
    commands = [at(hook, "command") for group in groups for hook in items(at(group, "hooks"))]
    connected = Setup(home).command("codex") in commands
    return in_use and connected and socket.exists()


async def _until(condition: Callable[[], bool], folders: list[Path]) -> None:
    changed = Signal()
    watcher = Watcher(lambda _: changed.fire(), writes=False)
    watcher.watch(folders)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(watcher.run)
        async for _ in changed:
            if await trio.to_thread.run_sync(condition):
                break
        nursery.cancel_scope.cancel()
