"""Staying connected to the broker."""

import logging
from collections.abc import Callable

import trio

from petbridge.flow.backoff import Backoff
from petbridge.flow.context import Context
from petbridge.flow.groups import first_cause
from petbridge.peers.hub_id import hub_id
from petbridge.peers.mqtt.broker import BrokerLost
from petbridge.peers.mqtt.exchange import Exchange, FleetHealth
from petbridge.peers.mqtt.incoming import Incoming

FIRST_RETRY = 0.25
LONGEST_RETRY = 10.0

log = logging.getLogger("petbridge")


class FleetService:
    def __init__(self, context: Context, linked: Callable[[], set[str]] = set) -> None:
        self._context, self._linked = context, linked
        self._health = FleetHealth()

    async def run(self) -> None:
        context, health = self._context, self._health
        incoming = Incoming(context, self._linked)
        incoming.lose()
        health.hubs = incoming.hubs
        # With the same client id, the broker closes an old connection and sends its will first.
        own_id = hub_id(context.db)
        backoff = Backoff(FIRST_RETRY, LONGEST_RETRY, jitter=True)
        while True:
            started = trio.current_time()
            try:
                await Exchange(context, incoming, health, own_id).run()
            except* BrokerLost as group:
                error = str(first_cause(group))
                if error != health.error:
                    log.warning("No link to the broker: %s. Trying again.", error)
                health.error = error
            incoming.lose()
            await trio.sleep(backoff.next(ran_for=trio.current_time() - started))

    def report(self) -> dict[str, object]:
        settings, health = self._context.settings, self._health
        broker, host = settings.fleet.broker, settings.bridge.name
        problems = []
        if health.error:
            problems.append(f"No link to the broker {broker}: {health.error}.")
        if health.name_taken:
            problems.append(f'Another hub is also named "{host}". Change [bridge] name on one.')
        fleet = {
            "broker": broker,
            "connected": health.error is None,
            "error": health.error,
            "hosts": [{"host": name, "online": hub.online} for name, hub in health.hubs.items()],
            "dropped": health.dropped,
        }
        return {"fleet": fleet, "problems": problems}
