"""Keeping `sync` and Codex's notify program from duplicating an agent that is already listed."""

from msgspec.structs import replace

from petbridge.compat import indirect
from petbridge.core.events import Event
from petbridge.core.keys import POSTED, REMOTE, key_of_posted
from petbridge.core.statuses import posted_key
from petbridge.core.updates import Update
from petbridge.flow.context import Context
from petbridge.flow.signals import Signal

REMEMBERED = 10_000
# Hooks that arrive as plain events: from an older petbridge, or from codex-pet-bridge.
_POSTED_HOOKS = ("SessionStart", "UserPromptSubmit", "Stop")


class Duplicates:
    """Remembers which conversations had hooks: a transcript is often read after its agent exits."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._run = context.db.execute
        # The keys of agents that were listed from a transcript just before their first hook came.
        self._stale: set[str] = set()
        self._found_stale = Signal()

    def sift(self, event: Event) -> Event | None:
        """Returns the event to store, or None if it duplicates an agent that is already tracked."""
        if event.type not in indirect.TYPES:
            return event
        if self._runs_in_a_session(event):
            return None
        known = self._known(event.session_id)
        if known is None:
            return event
        # `sync` and the notify program use different source names for one agent. Keep the first.
        return replace(event, source=known[0]) if known[0] else None

    async def remove_stale(self) -> None:
        async for _ in self._found_stale:
            with self._context.intake.change() as change:
                for key in self._stale:
                    change.remove(key)
            self._stale.clear()

    def _runs_in_a_session(self, event: Event) -> bool:
        """Whether the event is about an agent in a session, whose terminal already shows its state.

        Without hooks, a session's conversation id is unknown. So the notify program is matched by
        the session that it runs in, and a transcript by its folder and vendor.
        """
        agents = self._context.board.agents
        if event.type == indirect.FROM_NOTIFY:
            return f"session:{event.task}" in agents
        return any(
            key.startswith("session:")
            and not agent.session_id
            and agent.workspace == event.workspace
            and agent.source.removesuffix("-code") == event.source.rpartition("-")[2]
            for key, agent in agents.items()
        )

    def remember(self, update: Update) -> None:
        for _, item in update.feed:
            if not (isinstance(item, Event) and item.session_id) or item.link:
                continue
            if item.type in _POSTED_HOOKS:
                self._mark_hooked(item.session_id, posted_key(item))
            elif item.type in indirect.TYPES and not self._known(item.session_id):
                self._store(item.session_id, item.source)
        for key, agent in update.agents.items():
            if agent and agent.session_id and not key.startswith((POSTED, REMOTE)):
                self._mark_hooked(agent.session_id, key)

    def _mark_hooked(self, session_id: str, key: str) -> None:
        known = self._known(session_id)
        if known != (None,):
            self._store(session_id, None)
        if known and known[0] and (listed := key_of_posted(known[0], session_id)) != key:
            self._stale.add(listed)
            self._found_stale.fire()

    def _known(self, session_id: str) -> tuple[str | None] | None:
        query = "SELECT source FROM conversations WHERE session_id = ?"
        row: tuple[str | None] | None = self._run(query, (session_id,)).fetchone()
        return row

    def _store(self, session_id: str, source: str | None) -> None:
        added = self._run("REPLACE INTO conversations VALUES (?, ?)", (session_id, source))
        self._run("DELETE FROM conversations WHERE rowid <= ? - ?", (added.lastrowid, REMEMBERED))
