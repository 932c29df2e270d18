"""Turns a linked host's reports into changes of its mirror, and records its events.

Together with requests.py, this is all that a report can do.
"""

from collections.abc import Iterator, Mapping
from typing import TypeVar

from msgspec import UNSET, Raw, Struct
from msgspec.structs import replace

from ding.mail.inbox import STATUSES, is_name
from ding.session import folder
from petbridge.core.agents import Agent
from petbridge.core.events import MAX_NAME, Event
from petbridge.core.notifications import Notification, agent_of
from petbridge.core.untrusted import BadInput
from petbridge.flow.change import Change
from petbridge.flow.context import Context
from petbridge.peers.mirror import Mirror, key_prefix
from petbridge.peers.ssh.names import address, near_request
from petbridge.peers.ssh.reports import MAX_LISTED, Hello, Report, read_item, read_time
from petbridge.store.database import get_fact, set_fact

K = TypeVar("K")
T = TypeVar("T")


class Remembered(Struct, frozen=True):
    """What is kept of a host across restarts."""

    hub: str = ""
    fleet_name: str = ""
    # The sequence number up to which the far hub's history has been read.
    seq: int = 0


class Incoming:
    def __init__(self, context: Context, host: str) -> None:
        self._context, self._board, self._host = context, context.board, host
        self.mirror = Mirror(context, host, is_link=True, most=MAX_LISTED)
        self.remembered = get_fact(context.db, f"host {host}", Remembered())
        self.malformed = 0

    def take(self, hello: Hello, report: Report[Raw]) -> None:
        mirror, now = self.mirror, self._context.intake.clock()
        agents: dict[str, Agent | None] = dict.fromkeys(mirror.keys if report.whole else ())
        for key, agent in self._read(report.agents, Agent):
            agents[key] = agent and self._near_agent(agent, now)
        unread: dict[str, Notification | None] = dict.fromkeys(
            mirror.unread if report.whole else ()
        )
        for id, far in self._read(report.unread, Notification):
            about = far and (agents.get(agent_of(far)) or mirror.agent(agent_of(far)))
            unread[id] = far and self._near_notification(far, about or None, now)
        events = [event for _, event in self._read(dict(enumerate(report.events)), Event) if event]
        remembered = Remembered(hello.id, hello.fleet_name, report.seq)

        def also(change: Change) -> None:
            self._record(change, events)
            if report.whole and hello.fleet_name:
                self._drop_brokers_copies(change, hello.fleet_name)
            self._store(remembered)

        mirror.take(agents, unread, also=also)
        self.remembered = remembered

    def forget(self) -> None:
        self.mirror.forget(also=lambda change: self._store(Remembered()))
        self.remembered = Remembered()

    def _store(self, remembered: Remembered) -> None:
        set_fact(self._context.db, f"host {self._host}", remembered)

    def _read(self, items: Mapping[K, Raw], kind: type[T]) -> Iterator[tuple[K, T | None]]:
        for key, data in items.items():
            try:
                yield key, None if data == Raw(b"null") else read_item(data, kind)
            except BadInput:
                self.malformed += 1

    def _record(self, change: Change, events: list[Event]) -> None:
        """Prefix each far event's id with the host, so that it cannot take a local event's id.

        An event's id is chosen by whoever posts it.
        """
        by_id = {f"{self._host}:{event.id[:MAX_NAME]}": event for event in events}
        for id, event in by_id.items():
            if not self._board.history.event(id):
                change.record(replace(event, id=id, link=self._host, raw=UNSET))

    def _drop_brokers_copies(self, change: Change, fleet_name: str) -> None:
        for key in self._board.agents:
            if key.startswith(key_prefix(fleet_name, is_link=False)):
                change.remove(key)

    def _near_agent(self, agent: Agent, now: float) -> Agent:
        """Returns the agent with `@host` on its session and inbox, so neither looks local."""
        host, session, mail = self._host, agent.session, agent.mail
        has_session = session and folder.is_name(session)
        has_inbox = mail and is_name(mail.inbox) and mail.status in (*STATUSES, "unknown")
        return replace(
            agent,
            session=address(session, host) if session and has_session else None,
            mail=replace(mail, inbox=address(mail.inbox, host)) if mail and has_inbox else None,
            since=read_time(agent.since, now),
            seen=agent.seen and read_time(agent.seen, now),
            expires=None,
        )

    def _near_notification(
        self, far: Notification, about: Agent | None, now: float
    ) -> Notification:
        return replace(
            far,
            event_id=f"{self._host}:{far.event_id[:MAX_NAME]}",
            time=read_time(far.time, now),
            task=address(about.name if about else far.task, self._host),
            priority=min(max(far.priority, 1), 3),
            agent=agent_of(far),
            request=near_request(self._host, far.request) if far.request else UNSET,
        )
