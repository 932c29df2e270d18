"""Running the hub: taking its lock and ports, serving until a signal, and leaving promptly."""

import gc
import os
import signal
import socket
import threading
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

import trio
from msgspec.structs import replace

from ding.errors import UserError
from ding.file_limit import raise_file_limit
from ding.mail.inbox import default_root, make_private
from petbridge.client import hub_socket
from petbridge.connectors import script
from petbridge.flow.context import Context, open_context
from petbridge.flow.log import EventLog
from petbridge.flow.state_folder import KeptFile, StateFolder
from petbridge.hub import standby
from petbridge.hub.wiring import wire
from petbridge.settings import effective
from petbridge.settings.config import Settings, save_effective
from petbridge.store.database import DATABASE_NAME, StorageError, open_database
from petbridge.store.lock import HubLock
from petbridge.store.tokens import Tokens
from petbridge.web import (
    phone,
    server,
)
from petbridge.web.dispatch import Dispatcher, policy_of

# However a service behaves, the hub is gone this long after it is told to stop.
EXIT_DEADLINE = 0.8


def run_hub(settings: Settings, config_file: Path | None, home: Path) -> None:
    """Runs until SIGINT or SIGTERM. Checks that can refuse the start come before any change."""
    raise_file_limit()
    with ExitStack() as stack:
        socket_path = hub_socket(home)
        lock = stack.enter_context(closing(HubLock(home)))
        _require_token(settings, home)
        listeners = {name: stack.enter_context(tcp) for name, tcp in _listen(settings).items()}
        port = listeners["tcp"].getsockname()[1]
        settings = replace(settings, bridge=replace(settings.bridge, port=port))
        context = open_context(settings, home)
        stack.enter_context(closing(context.db))
        # There may be no mail yet, and a root that cannot be changed must not stop the hub.
        with suppress(OSError):
            make_private(default_root(settings.ding.root))
        _start_log(context)
        save_effective(home, settings, config_file)
        socket_file = stack.enter_context(closing(server.SocketFile(socket_path)))
        folder = _state_folder(context, lock, socket_file, config_file)
        try:
            trio.run(_serve, context, listeners, socket_file, folder, config_file)
        except StorageError as error:
            raise UserError(f"Cannot write the database in {home}: {error}. {error.fix}") from None


async def _serve(
    context: Context,
    listeners: dict[str, socket.socket],
    socket_file: server.SocketFile,
    folder: StateFolder,
    config_file: Path | None,
) -> None:
    routes, services = wire(context, door := phone.PhoneListener(context))
    dispatcher = Dispatcher(context, routes)
    services["phone"] = partial(door.run, dispatcher)
    for name, listener in listeners.items():
        services[name] = partial(server.serve, dispatcher, listener)
    services |= {"socket": partial(socket_file.serve, dispatcher), "state folder": folder.run}
    services["standby"] = partial(standby.start_on_demand, context.home)
    context.health.reporters.append(folder.report)
    # These objects live as long as the hub, so the garbage collector can skip them.
    gc.collect()
    gc.freeze()
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        async with trio.open_nursery() as nursery:
            for name, service in services.items():
                nursery.start_soon(context.health.supervise, name, service, name=name)
            print(_greeting(context, config_file), flush=True)
            await anext(signals)
            # All that was accepted is committed, so even an abrupt exit loses nothing.
            deadline = threading.Timer(EXIT_DEADLINE, os._exit, [0])
            deadline.daemon = True
            deadline.start()
            nursery.cancel_scope.cancel()


def _state_folder(
    context: Context, lock: HubLock, socket_file: server.SocketFile, config_file: Path | None
) -> StateFolder:
    home, db = context.home, context.db

    async def restore_database() -> None:
        await trio.to_thread.run_sync(db.copy_aside)
        db.adopt_copy()

    def restore_settings() -> None:
        save_effective(home, replace(context.settings, phone=context.phone.settings), config_file)

    files = [
        # The lock comes first: if another hub has taken the folder, nothing else in it is touched.
        KeptFile(lock.path, lock.take, lock.in_place),
        KeptFile(home / script.NAME, partial(script.install, home)),
        KeptFile(home / effective.FILE_NAME, restore_settings),
        KeptFile(socket_file.path, socket_file.listen_again, socket_file.in_place),
        KeptFile(db.path, restore_database, db.in_place),
    ]
    return StateFolder(home, files)


def _listen(settings: Settings) -> dict[str, socket.socket]:
    bridge = settings.bridge
    listeners = {"tcp": server.listen_tcp(bridge.host, bridge.port, "[bridge] host and port")}
    for key in ("unipet_port", "unipet_ws_port"):
        if (port := getattr(settings.pet, key)) is not None:
            listeners[key] = server.listen_tcp("127.0.0.1", port, f"[pet] {key}")
    return listeners


def _require_token(settings: Settings, home: Path) -> None:
    bridge, database = settings.bridge, home / DATABASE_NAME
    if bridge.token or not policy_of(bridge).exposed:
        return
    if database.exists():
        with closing(open_database(database)) as db:
            if Tokens(db).all():
                return
    raise UserError(
        "A hub that other machines can reach needs a token. Set [bridge] token or "
        "PET_BRIDGE_TOKEN, or make one with `petbridge token create`."
    )


def _start_log(context: Context) -> None:
    event_log = EventLog(context.settings.bridge.log or context.home / "events.jsonl")
    context.intake.after_commit.append(event_log.write)
    context.health.reporters.append(lambda: {"logLinesLost": event_log.lost})


def _greeting(context: Context, config_file: Path | None) -> str:
    bridge = context.settings.bridge
    host = f"[{bridge.host}]" if ":" in bridge.host else bridge.host
    connected = (context.home / script.NAME).exists()
    next_step = (
        "`petbridge ls` lists your agents, and `petbridge open` shows them in a browser."
        if connected
        else "in another terminal, connect an agent: `petbridge agent add codex` (or claude-code)."
    )
    return (
        f"petbridge is listening on http://{host}:{bridge.port}\n"
        f"  config: {config_file or 'the defaults (`petbridge init` writes a file)'}\n"
        f"  state:  {context.home}\n"
        f"Next: {next_step}"
    )
