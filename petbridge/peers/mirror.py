"""Another hub's agents and unread notifications, kept on this hub's board.

An SSH link and the MQTT broker are two transports of this one mirror. Each turns what it hears into
calls of `take`.
"""

import sys
from collections.abc import Callable, Container, Mapping

from msgspec import UNSET
from msgspec.structs import replace

from petbridge.core.agents import Agent, State
from petbridge.core.keys import LINKED, REMOTE
from petbridge.core.notifications import Notification
from petbridge.core.statuses import SILENCE
from petbridge.core.times import iso
from petbridge.flow.board import Board
from petbridge.flow.change import Change
from petbridge.flow.context import Context


def mirrored_hosts(board: Board, *, is_link: bool) -> set[str]:
    """The hosts of one transport that have anything on the board."""
    agents = (a for a in board.agents.values() if a.key.startswith(key_prefix(a.host, is_link)))
    unread = (n for n in board.unread.values() if n.remote and bool(n.link) == is_link)
    return {agent.host for agent in agents} | {notification.host for notification in unread}


def key_prefix(host: str, is_link: bool) -> str:
    """What goes before a far agent's own key, so that it cannot collide with a local one."""
    return f"{LINKED}{host}:" if is_link else f"{REMOTE}{host}/"


class Mirror:
    def __init__(
        self, context: Context, host: str, *, is_link: bool, most: int = sys.maxsize
    ) -> None:
        """`most` limits the agents, and the notifications, that the host may have here."""
        self._context, self._board, self._host, self._most = context, context.board, host, most
        self._prefix, self._link = key_prefix(host, is_link), host if is_link else UNSET
        # The far hub's own keys of its listed agents, and the ids of its unread notifications.
        self.keys = {
            key.removeprefix(self._prefix)
            for key in self._board.agents
            if key.startswith(self._prefix)
        }
        self.unread = {id for id, each in self._board.unread.items() if self._is_own(each)}
        # How many items were left out, for being over `most`.
        self.dropped = 0

    def agent(self, far_key: str) -> Agent | None:
        return self._board.agents.get(self._prefix + far_key)

    def agents(self) -> list[Agent]:
        return list(filter(None, map(self.agent, self.keys)))

    def take(
        self,
        agents: Mapping[str, Agent | None],
        unread: Mapping[str, Notification | None],
        *,
        not_to_raise: Container[str] = (),
        also: Callable[[Change], None] = lambda change: None,
    ) -> None:
        """Apply changes in one transaction, which `also` joins. None marks a removed item."""
        with self._context.intake.change() as change:
            also(change)
            keys = self._kept(self.keys, agents)
            for key, agent in agents.items():
                if agent and key in keys:
                    change.put(replace(agent, key=self._prefix + key, host=self._host))
            for key in self.keys - keys:
                change.remove(self._prefix + key)
            ids = self._kept(self.unread, unread)
            for id, notification in unread.items():
                if notification and id in ids and id not in not_to_raise and self.is_news(id):
                    self._raise(change, id, notification)
            for id in self.unread - ids:
                if (listed := self._board.unread.get(id)) and self._is_own(listed):
                    change.clear(id, "withdrawn")
        self.keys, self.unread = keys, ids

    def lose(self, last_heard: float) -> None:
        """Show the host's agents as unreachable."""
        live = (agent for agent in self.agents() if agent.state is not State.UNREACHABLE)
        self.take({a.key.removeprefix(self._prefix): unreachable(a, last_heard) for a in live}, {})

    def forget(self, also: Callable[[Change], None] = lambda change: None) -> None:
        self.take(dict.fromkeys(self.keys), dict.fromkeys(self.unread), also=also)

    def acknowledged(self) -> list[str]:
        """Returns the ids of notifications acknowledged here but still unread on the far hub."""
        read = (id for id in self.unread if id not in self._board.unread)
        return [id for id in read if self._board.history.cleared_reason(id) == "acknowledged"]

    def is_news(self, id: str) -> bool:
        """Whether a far notification with this id would be raised.

        It keeps its id here, so that one which arrives by both transports is seen to be the same.
        The link's copy then wins, since its request can be answered.
        """
        if listed := self._board.unread.get(id):
            return bool(listed.remote and self._link and not listed.link)
        history = self._board.history
        # One that was only withdrawn may come back, as after a broker's stale copy lacked it.
        known = history.notification(id)
        return known is None or (bool(known.remote) and history.cleared_reason(id) == "withdrawn")

    def _kept(self, before: set[str], changes: Mapping[str, object]) -> set[str]:
        """Returns the keys that are present after `changes`, up to the limit."""
        kept = before - changes.keys()
        for key in filter(changes.get, changes):
            if len(kept) < self._most:
                kept.add(key)
            else:
                self.dropped += 1
        return kept

    def _raise(self, change: Change, id: str, far: Notification) -> None:
        change.clear(id, "withdrawn")  # The broker's copy, if there is one.
        agent = far.agent and self._prefix + far.agent
        near = replace(far, id=id, host=self._host, agent=agent, remote=True, link=self._link)
        change.notify(replace(near, read=False, read_at=UNSET))

    def _is_own(self, notification: Notification) -> bool:
        is_of_host = bool(notification.remote) and notification.host == self._host
        return is_of_host and notification.link == self._link


def unreachable(agent: Agent, last_heard: float) -> Agent:
    """Returns the agent marked unreachable, to be unlisted a day after its host was last heard."""
    expires = iso(last_heard + SILENCE)
    return replace(agent, state=State.UNREACHABLE, message="", tool="", since="", expires=expires)
