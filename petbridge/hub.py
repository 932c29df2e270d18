"""The hub: the one place that lists and wires every service."""

import gc
import os
import signal
import socket
import threading
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import trio
from msgspec.structs import replace

from ding.errors import UserError
from ding.file_limit import raise_file_limit
from petbridge import standby
from petbridge.agents.service import Agents
from petbridge.client import hub_socket
from petbridge.compat import takeover
from petbridge.compat.duplicates import Duplicates
from petbridge.connectors import script
from petbridge.delivery.service import Deliveries
from petbridge.device.service import DeviceService
from petbridge.fleet import mirror
from petbridge.flow import upkeep
from petbridge.flow.context import Context, open_context
from petbridge.flow.health import Service
from petbridge.flow.log import EventLog
from petbridge.flow.state_folder import KeptFile, StateFolder
from petbridge.hook_path import wire_hooks
from petbridge.hosts.service import Hosts
from petbridge.pets.stage import Stage
from petbridge.sessions.declared import DeclaredSessions
from petbridge.sessions.dialogs import Dialogs
from petbridge.settings import effective
from petbridge.settings.config import Settings, save_effective
from petbridge.sinks.service import Sinks
from petbridge.store.database import DATABASE_NAME, StorageError, open_database
from petbridge.store.lock import HubLock
from petbridge.store.tokens import Tokens
from petbridge.tasks.service import Tasks
from petbridge.web import agents as agent_routes
from petbridge.web import (
    approvals,
    channels,
    dashboard,
    dashboard_sessions,
    events,
    forwarding,
    hooks,
    notifications,
    openapi,
    overview,
    pet,
    places,
    prompts,
    requests,
    server,
    stream,
    tokens,
    unipet,
)
from petbridge.web import hosts as host_routes
from petbridge.web import sinks as sink_routes
from petbridge.web import tasks as task_routes
from petbridge.web.activity import Activities
from petbridge.web.dispatch import Dispatcher, policy_of
from petbridge.web.routes import Route

# However a service behaves, the hub is gone this long after it is told to stop.
EXIT_DEADLINE = 0.8


def wire(context: Context) -> tuple[list[Route], dict[str, Service]]:
    """Every route, and every service by the name that `/health` gives it."""
    # In this order: the old hub's notifications must not reach sinks again; its queued events must.
    not_taken_over: list[str] = []
    takeover.take_over_state(context, not_taken_over)
    hosts = Hosts(context)
    sinks, duplicates = Sinks(context, hosts.sends), Duplicates(context)
    context.intake.before_commit += [sinks.enqueue, duplicates.remember]
    takeover.take_over_queues(context, not_taken_over)

    path, tasks, stage = wire_hooks(context, duplicates.sift), Tasks(context), Stage(context)
    deliveries = Deliveries(context, path.witnesses.channels)
    path.witnesses.names.has_prompts = deliveries.has_prompts
    agents = Agents(context, path.witnesses, deliveries)
    context.intake.after_commit.append(agents.runs.follow)
    sessions = DeclaredSessions(context, agents.starter.declared_command)
    devices = {device.port: DeviceService(context, device) for device in context.settings.device}
    context.health.reporters += [
        lambda: {"problems": not_taken_over},
        sinks.report,
        hosts.report,
        *tasks.reporters,
        stage.report,
        sessions.report,
        path.supervision.report,
        *(device.report for device in devices.values()),
    ]

    routes = [
        *events.routes(context, path.posting.post),
        *notifications.routes(context),
        *overview.routes(context.board, Activities(path.witnesses.roster, agents.runs)),
        *places.routes(context, agents.directory),
        *stream.routes(context),
        *approvals.routes(context),
        *requests.routes(context),
        *tokens.routes(context),
        *hooks.routes(path.hooks, path.holding, path.activity, path.witnesses),
        *channels.routes(deliveries),
        *agent_routes.routes(context, agents),
        *prompts.routes(agents),
        *sink_routes.routes(context, sinks),
        *task_routes.routes(tasks),
        *dashboard.routes(context),
        *dashboard_sessions.routes(context),
        *pet.routes(context, stage),
        *unipet.routes(context, stage),
        *host_routes.routes(context, hosts),
    ]
    routes += forwarding.routes(context, hosts, agents.directory, routes)
    services: dict[str, Service] = {
        "grace": partial(upkeep.raise_deferred, context),
        "expiry": partial(upkeep.expire_agents, context),
        "history": partial(upkeep.prune_history, context),
        **path.services,
        "delivery": deliveries.run,
        "dialogs": Dialogs(context, path.witnesses, deliveries.prompt).run,
        "duplicates": duplicates.remove_stale,
        "sessions": sessions.run,
        "fleet": _fleet(context, hosts),
        "hosts": hosts.run,
        **sinks.services(),
        **tasks.services,
        **{f"device {port}": device.run for port, device in devices.items()},
    }
    return [*routes, *openapi.routes(routes)], services


def _fleet(context: Context, hosts: Hosts) -> Service:
    if not context.settings.fleet.broker:
        return partial(mirror.leave_fleet, context)
    # Only now: a hub with no fleet does not pay for paho.
    from petbridge.fleet.service import FleetService

    fleet = FleetService(context, hosts.fleet_names)
    context.health.reporters.append(fleet.report)
    return fleet.run


def run_hub(settings: Settings, config_file: Path | None, home: Path) -> None:
    """Run until SIGINT or SIGTERM. What can refuse to start does so before anything changes."""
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
    routes, services = wire(context)
    dispatcher = Dispatcher(context, routes)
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

    files = [
        # First: if another hub has taken the folder, nothing else in it is touched.
        KeptFile(lock.path, lock.take, lock.in_place),
        KeptFile(home / script.NAME, partial(script.install, home)),
        KeptFile(
            home / effective.FILE_NAME, partial(save_effective, home, context.settings, config_file)
        ),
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
