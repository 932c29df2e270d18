"""The one place that builds every service and route of the hub."""

from functools import partial

from petbridge.agents.service import Agents
from petbridge.compat import takeover
from petbridge.compat.duplicates import Duplicates
from petbridge.device.service import DeviceService
from petbridge.flow import upkeep
from petbridge.flow.context import Context
from petbridge.flow.health import Service
from petbridge.flow.log import rotate_output
from petbridge.hub.hook_path import wire_hooks
from petbridge.peers.mqtt.incoming import leave_fleet
from petbridge.peers.ssh.service import Hosts
from petbridge.pets.stage import Stage
from petbridge.sessions.declared import DeclaredSessions
from petbridge.sessions.dialogs import Dialogs
from petbridge.sinks.service import Sinks
from petbridge.web import agents as agent_routes
from petbridge.web import (
    approvals,
    archive,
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
    phone,
    places,
    prompts,
    push,
    requests,
    review,
    stream,
    tokens,
    unipet,
    work,
)
from petbridge.web import hosts as host_routes
from petbridge.web import sinks as sink_routes
from petbridge.web import tasks as task_routes
from petbridge.web.activity import Activities
from petbridge.web.routes import Route


def wire(context: Context, door: phone.PhoneListener) -> tuple[list[Route], dict[str, Service]]:
    """Every route, and every service by the name that `/health` gives it."""
    # Order matters. The old hub's notifications are imported before sinks are attached, so that
    # they are not sent again. Its queued events are imported after, so that they are sent.
    not_taken_over: list[str] = []
    takeover.take_over_state(context, not_taken_over)
    hosts = Hosts(context)
    sinks, duplicates = Sinks(context, hosts.sends), Duplicates(context)
    context.intake.before_commit += [sinks.enqueue, duplicates.remember]
    takeover.take_over_queues(context, not_taken_over)

    path, stage = wire_hooks(context, duplicates.sift), Stage(context)
    agents = Agents(context, path.witnesses)
    tasks, deliveries = agents.tasks, agents.deliveries
    context.intake.after_commit.append(agents.runs.follow)
    sessions = DeclaredSessions(context, agents.starter.declared_command)
    devices = {device.port: DeviceService(context, device) for device in context.settings.device}
    context.health.reporters += [
        lambda: {"problems": not_taken_over},
        sinks.report,
        hosts.report,
        door.report,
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
        *work.routes(context, agents),
        *review.routes(context, agents),
        *prompts.routes(agents),
        *archive.routes(context, agents),
        *sink_routes.routes(context, sinks),
        *task_routes.routes(tasks),
        *dashboard.routes(context),
        *push.routes(context, sinks),
        *phone.routes(context, door),
        *dashboard_sessions.routes(context),
        *pet.routes(context, stage),
        *unipet.routes(context, stage),
        *host_routes.routes(context, hosts),
    ]
    routes = forwarding.routes(context, hosts, agents.directory, routes)
    services: dict[str, Service] = {
        "grace": partial(upkeep.raise_deferred, context),
        "expiry": partial(upkeep.expire_agents, context),
        "history": partial(upkeep.prune_history, context),
        "log": partial(rotate_output, context.home / "hub.log"),
        **path.services,
        **agents.services,
        "dialogs": Dialogs(context, path.witnesses, deliveries.prompt, deliveries.pausing).run,
        "duplicates": duplicates.remove_stale,
        "sessions": sessions.run,
        "fleet": _fleet(context, hosts),
        "hosts": hosts.run,
        **sinks.services(),
        **{f"device {port}": device.run for port, device in devices.items()},
    }
    return [*routes, *openapi.routes(routes)], services


def _fleet(context: Context, hosts: Hosts) -> Service:
    if not context.settings.fleet.broker:
        return partial(leave_fleet, context)
    # Imported here, so that a hub with no fleet does not load paho.
    from petbridge.peers.mqtt.service import FleetService

    fleet = FleetService(context, hosts.fleet_names)
    context.health.reporters.append(fleet.report)
    return fleet.run
