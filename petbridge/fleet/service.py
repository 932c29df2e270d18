"""Staying connected to the broker."""

import logging
import secrets
from collections.abc import Mapping
from functools import partial

import trio

from petbridge.fleet.exchange import Exchange, Standing
from petbridge.fleet.link import LinkDown
from petbridge.fleet.mirror import Mirror
from petbridge.flow.backoff import Backoff
from petbridge.flow.context import Context
from petbridge.flow.health import Service, first_cause
from petbridge.store.database import get_fact, set_fact, transaction

FIRST_RETRY = 0.25
LONGEST_RETRY = 10.0

log = logging.getLogger("petbridge")


async def run(context: Context, standing: Standing) -> None:
    mirror = Mirror(context)
    mirror.lose()
    standing.peers = mirror.peers
    hub_id = _hub_id(context)
    backoff = Backoff(FIRST_RETRY, LONGEST_RETRY, jitter=True)
    while True:
        started = trio.current_time()
        try:
            await Exchange(context, mirror, standing, hub_id).run()
        except* LinkDown as group:
            error = str(first_cause(group))
            if error != standing.error:
                log.warning("No link to the broker: %s. Trying again.", error)
            standing.error = error
        mirror.lose()
        await trio.sleep(backoff.next(ran_for=trio.current_time() - started))


def join(context: Context) -> Service:
    """The fleet's service, with its part of `/health` added."""
    standing = Standing()
    context.health.reporters.append(partial(_report, context, standing))
    return partial(run, context, standing)


def _hub_id(context: Context) -> str:
    """The same on every connection, so that a new one ends the old and its will comes first."""
    if not get_fact(context.db, "fleet_id", ""):
        with transaction(context.db):
            set_fact(context.db, "fleet_id", secrets.token_hex(4))
    return get_fact(context.db, "fleet_id", "")


def _report(context: Context, standing: Standing) -> Mapping[str, object]:
    broker, host = context.settings.fleet.broker, context.settings.bridge.name
    problems = []
    if standing.error:
        problems.append(f"No link to the broker {broker}: {standing.error}.")
    if standing.name_taken:
        problems.append(f'Another hub is also named "{host}". Change [bridge] name on one.')
    fleet = {
        "broker": broker,
        "connected": standing.error is None,
        "error": standing.error,
        "hosts": [{"host": name, "online": peer.online} for name, peer in standing.peers.items()],
        "dropped": standing.dropped,
    }
    return {"fleet": fleet, "problems": problems}
