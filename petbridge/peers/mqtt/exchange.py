"""One connection's work: taking other hubs' snapshots and sending this one's."""

import logging
import math
from dataclasses import dataclass, field

import msgspec
import trio

from petbridge.core.untrusted import BadInput
from petbridge.core.updates import Update
from petbridge.flow.context import Context
from petbridge.flow.signals import Signal
from petbridge.peers.mqtt import home_assistant, topics
from petbridge.peers.mqtt.broker import BrokerClient
from petbridge.peers.mqtt.incoming import Incoming, OtherHub
from petbridge.peers.mqtt.outgoing import Outgoing

# Limit on the sending rate. Changes that come faster are merged into the next snapshot.
BYTES_PER_SECOND = 4_000_000
# A broker silently drops what overflows a client's queue (1,000 messages in Mosquitto), perhaps a
# topic's last snapshot. That cannot happen in fewer messages than this, so after this many the hub
# subscribes again to fetch the retained snapshots.
REFETCH_AFTER = 500

log = logging.getLogger("petbridge")


@dataclass
class FleetHealth:
    """What `/health` says of the fleet. It outlasts each connection."""

    error: str | None = "it has not answered yet"
    # Messages that could not be read.
    dropped: int = 0
    name_taken: bool = False
    hubs: dict[str, OtherHub] = field(default_factory=dict)


class Exchange:
    def __init__(
        self, context: Context, incoming: Incoming, health: FleetHealth, hub_id: str
    ) -> None:
        self._context = context
        self._incoming = incoming
        self._health = health
        self._id = hub_id
        self._host = context.settings.bridge.name
        self._with_home_assistant = context.settings.fleet.home_assistant
        self._broker = BrokerClient(
            context.settings.fleet, f"petbridge-{self._host}-{hub_id}", self._receive
        )
        self._outgoing = Outgoing(context, incoming)
        self._due = Signal()
        self._status_received = Signal()
        self._since_fetch = 0
        # None until the discovery messages have been sent to Home Assistant.
        self._sent_summary: bytes | None = None

    async def run(self) -> None:
        def note(update: Update) -> None:
            self._outgoing.note(update)
            self._due.fire()

        will = msgspec.json.encode(topics.Presence(online=False, id=self._id))
        with self._context.intake.listening(note):
            async with (
                self._broker.connected(self._own(topics.STATUS), will),
                trio.open_nursery() as nursery,
            ):
                self._health.error = None
                log.info("Linked to the broker as %s.", self._host)
                self._broker.subscribe(topics.SUBSCRIPTIONS)
                if self._with_home_assistant:
                    commands = self._own(home_assistant.ACK_ALL)
                    self._broker.subscribe([commands, home_assistant.BIRTH_TOPIC])
                # Publish the agents before the online status, or other hubs would show old states
                # as live.
                await self._send()
                nursery.start_soon(self._beat)
                nursery.start_soon(self._watch_hubs)
                async for _ in self._due:
                    await self._send()

    async def _send(self) -> None:
        messages = {self._own(part): payload for part, payload in self._outgoing.take().items()}
        if self._with_home_assistant:
            board = self._context.board
            summary = home_assistant.summary(board.agents.values(), len(board.unread))
            if self._sent_summary is None:
                messages |= home_assistant.discovery(self._host)
            if summary != self._sent_summary:
                messages[self._own(home_assistant.SUMMARY)] = self._sent_summary = summary
        await self._broker.publish(messages)
        await trio.sleep(sum(map(len, messages.values())) / BYTES_PER_SECOND)

    async def _beat(self) -> None:
        while True:
            status = topics.Presence(online=True, id=self._id, time=self._context.intake.clock())
            await self._broker.publish({self._own(topics.STATUS): msgspec.json.encode(status)})
            await trio.sleep(topics.HEARTBEAT)

    async def _watch_hubs(self) -> None:
        while True:
            taken = self._status_received.next()
            ends = (hub.online_until for hub in self._incoming.hubs.values() if hub.online)
            with trio.move_on_at(min(ends, default=math.inf)) as waited:
                await taken.wait()
            if waited.cancelled_caught:
                self._incoming.lose(before=trio.current_time())

    def _receive(self, topic: str, payload: bytes, retained: bool) -> None:
        if topic == home_assistant.BIRTH_TOPIC:
            self._sent_summary = None
        elif topic == self._own(home_assistant.ACK_ALL):
            # Ignore a retained button press, which would be replayed at every reconnection.
            if not retained:
                self._context.intake.acknowledge(self._context.board.unread)
        else:
            try:
                self._take(*topics.split(topic), payload, retained)
            except BadInput:
                self._health.dropped += 1
        self._due.fire()
        self._since_fetch += not retained
        # In a large fleet, wait for as many messages as a refetch itself would bring.
        if self._since_fetch >= max(REFETCH_AFTER, len(self._incoming.hubs) * topics.PAGES):
            self._since_fetch = 0
            self._broker.subscribe(topics.SUBSCRIPTIONS)

    def _take(self, host: str, part: str, payload: bytes, retained: bool) -> None:
        if host != self._host:
            self._incoming.take(host, part, payload, retained, trio.current_time())
            self._outgoing.acks_due |= part in topics.UNREAD
            if part == topics.STATUS:
                self._status_received.fire()
        elif part == topics.STATUS and not retained:
            status = topics.read_status(payload)
            if status.id != self._id:
                self._health.name_taken = status.online

    def _own(self, part: str) -> str:
        return topics.topic(self._host, part)
