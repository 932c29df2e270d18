"""One far host's agents, events and notifications, kept on this hub's board.

Together with requests.py, this is all that a report can do.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

from msgspec import UNSET, Raw, Struct
from msgspec.structs import replace

from ding.mail.inbox import STATUSES, is_name
from ding.session import folder
from petbridge.core.agents import Agent, State
from petbridge.core.events import MAX_NAME, Event
from petbridge.core.keys import LINKED, REMOTE
from petbridge.core.notifications import Cleared, Notification, agent_of
from petbridge.core.untrusted import BadInput
from petbridge.core.updates import Update
from petbridge.flow.board import Board
from petbridge.flow.change import Change
from petbridge.flow.context import Context
from petbridge.flow.other_hubs import unreachable, was_only_withdrawn
from petbridge.peers.ssh.names import address, near_key, near_request
from petbridge.peers.ssh.reports import MAX_AGENTS, MAX_UNREAD, Hello, Report, read_item, read_time
from petbridge.store.database import get_fact, set_fact

K = TypeVar("K")
T = TypeVar("T")


class Remembered(Struct, frozen=True):
    """What is kept of a host across restarts."""

    hub: str = ""
    fleet_name: str = ""
    # The sequence number up to which the far hub's history has been read.
    seq: int = 0


def mirrored_hosts(board: Board) -> set[str]:
    listed = {agent.host for key, agent in board.agents.items() if key.startswith(LINKED)}
    return listed | {each.link for each in board.unread.values() if each.link}


class Mirror:
    def __init__(self, context: Context, host: str) -> None:
        self._context, self._board, self._host = context, context.board, host
        self.remembered = get_fact(context.db, f"host {host}", Remembered())
        # Items that were malformed, or over a limit.
        self.dropped = 0
        prefix = near_key(host, "")
        self._agents = {key for key in self._board.agents if key.startswith(prefix)}
        # The ids of the far hub's unread notifications, as last reported.
        self._unread = {id for id, each in self._board.unread.items() if each.link == host}

    def agents(self) -> list[Agent]:
        return [agent for key in self._agents if (agent := self._board.agents.get(key))]

    def take(self, hello: Hello, report: Report[Raw]) -> None:
        agents = dict(self._read(report.agents, Agent))
        unread = dict(self._read(report.unread, Notification))
        events = self._read(dict(enumerate(report.events)), Event)
        remembered = Remembered(hello.id, hello.fleet_name, report.seq)
        with self._context.intake.change() as change:
            self._record(change, [event for _, event in events if event])
            if report.whole and hello.fleet_name:
                self._drop_brokers_copies(change, hello.fleet_name)
            listed = self._list_agents(change, agents, whole=report.whole)
            raised = self._list_unread(change, unread, whole=report.whole)
            set_fact(self._context.db, f"host {self._host}", remembered)
        self._agents, self._unread, self.remembered = listed, raised, remembered

    def lose(self) -> None:
        with self._context.intake.change() as change:
            for agent in self.agents():
                if agent.state is not State.UNREACHABLE:
                    change.put(unreachable(agent, change.now))

    def forget(self) -> None:
        with self._context.intake.change() as change:
            self._list_agents(change, {}, whole=True)
            self._list_unread(change, {}, whole=True)
            set_fact(self._context.db, f"host {self._host}", Remembered())
        self._agents, self._unread, self.remembered = set(), set(), Remembered()

    def acknowledged(self) -> list[str]:
        """Returns the ids of notifications acknowledged here but still unread on the far hub."""
        read = (id for id in self._unread if id not in self._board.unread)
        return [id for id in read if self._board.history.cleared_reason(id) == "acknowledged"]

    def on_reading(self, act: Callable[[], None], update: Update) -> None:
        cleared = (item for _, item in update.feed if isinstance(item, Cleared))
        if any(c.reason == "acknowledged" and c.notification.link == self._host for c in cleared):
            act()

    def _read(self, items: Mapping[K, Raw], kind: type[T]) -> Iterator[tuple[K, T | None]]:
        for key, data in items.items():
            try:
                yield key, None if data == Raw(b"null") else read_item(data, kind)
            except BadInput:
                self.dropped += 1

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
            if key.startswith(f"{REMOTE}{fleet_name}/"):
                change.remove(key)

    def _list_agents(
        self, change: Change, agents: Mapping[str, Agent | None], *, whole: bool
    ) -> set[str]:
        by_key = {near_key(self._host, key): agent for key, agent in agents.items()}
        listed = set() if whole else self._agents - by_key.keys()
        for key, agent in by_key.items():
            if agent and len(listed) < MAX_AGENTS:
                change.put(self._near_agent(key, agent, change.now))
                listed.add(key)
            elif agent:
                self.dropped += 1
        for key in self._agents - listed:
            change.remove(key)
        return listed

    def _near_agent(self, key: str, agent: Agent, now: float) -> Agent:
        """Returns the agent with `@host` on its session and inbox, so neither looks local."""
        host, session, mail = self._host, agent.session, agent.mail
        has_session = session and folder.is_name(session)
        has_inbox = mail and is_name(mail.inbox) and mail.status in (*STATUSES, "unknown")
        return replace(
            agent,
            key=key,
            host=host,
            session=address(session, host) if session and has_session else None,
            mail=replace(mail, inbox=address(mail.inbox, host)) if mail and has_inbox else None,
            since=read_time(agent.since, now),
            seen=agent.seen and read_time(agent.seen, now),
            expires=None,
        )

    def _list_unread(
        self, change: Change, unread: Mapping[str, Notification | None], *, whole: bool
    ) -> set[str]:
        raised = set() if whole else self._unread - unread.keys()
        for id, notification in unread.items():
            if notification and len(raised) < MAX_UNREAD and self._may_list(id):
                raised.add(id)
                self._raise(change, id, notification)
            elif notification:
                self.dropped += 1
        for id in self._unread - raised:
            change.clear(id, "withdrawn")
        return raised

    def _may_list(self, id: str) -> bool:
        """Whether a far notification may use this id: never a local one's, or another link's.

        A far notification keeps its id, so that the broker's copy is recognised as the same one.
        """
        known = self._board.history.notification(id)
        return known is None or (known.remote and known.link in (UNSET, self._host))

    def _raise(self, change: Change, id: str, far: Notification) -> None:
        history, host = self._board.history, self._host
        if (listed := self._board.unread.get(id)) and not listed.link:
            change.clear(id, "withdrawn")
        elif history.notification(id) and not was_only_withdrawn(history, id):
            return
        agent = change.agent(near_key(host, agent_of(far)))
        near = replace(
            far,
            id=id,
            event_id=f"{host}:{far.event_id[:MAX_NAME]}",
            time=read_time(far.time, change.now),
            task=address(agent.name if agent else far.task, host),
            priority=min(max(far.priority, 1), 3),
            host=host,
            agent=near_key(host, agent_of(far)),
            request=near_request(host, far.request) if far.request else UNSET,
            read=False,
            read_at=UNSET,
            remote=True,
            link=host,
        )
        change.notify(near)
