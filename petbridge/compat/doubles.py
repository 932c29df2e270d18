"""Keeping `sync` and Codex's notify program from doubling an agent that has better witnesses."""

from msgspec.structs import replace

from petbridge.compat import secondhand
from petbridge.core.agents import POSTED, REMOTE, key_of_posted
from petbridge.core.events import Event
from petbridge.core.statuses import posted_key
from petbridge.core.updates import Update
from petbridge.flow.context import Context
from petbridge.flow.signals import Signal

REMEMBERED = 10_000
# Hooks that arrive as plain events: from another machine, or from codex-pet-bridge's hook.
_POSTED_HOOKS = ("SessionStart", "UserPromptSubmit", "Stop")


class Doubles:
    """It remembers who had hooks, since a transcript is often read after its agent has left."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._run = context.db.execute
        # Listed from a transcript just before their first hook came.
        self._twins: set[str] = set()
        self._found_twin = Signal()

    def sift(self, event: Event) -> Event | None:
        """The event to store, if any."""
        if event.type not in secondhand.TYPES:
            return event
        if self._runs_in_a_session(event):
            return None
        known = self._known(event.session_id)
        if known is None:
            return event
        # `sync` and the notify program have different names for one agent. The first stands.
        return replace(event, source=known[0]) if known[0] else None

    async def remove_twins(self) -> None:
        async for _ in self._found_twin:
            with self._context.intake.change() as change:
                for key in self._twins:
                    change.remove(key)
            self._twins.clear()

    def _runs_in_a_session(self, event: Event) -> bool:
        """A session's terminal tells its agent's state with no hooks, but not its vendor's id."""
        return any(
            key.startswith("session:")
            and not agent.session_id
            and agent.workspace == event.workspace
            and agent.source.removesuffix("-code") == event.source.rpartition("-")[2]
            for key, agent in self._context.board.agents.items()
        )

    def remember(self, update: Update) -> None:
        for _, item in update.feed:
            if not (isinstance(item, Event) and item.session_id):
                continue
            if item.type in _POSTED_HOOKS:
                self._mark_hooked(item.session_id, posted_key(item))
            elif item.type in secondhand.TYPES and not self._known(item.session_id):
                self._store(item.session_id, item.source)
        for key, agent in update.agents.items():
            if agent and agent.session_id and not key.startswith((POSTED, REMOTE)):
                self._mark_hooked(agent.session_id, key)

    def _mark_hooked(self, session_id: str, key: str) -> None:
        known = self._known(session_id)
        if known != (None,):
            self._store(session_id, None)
        if known and known[0] and (twin := key_of_posted(known[0], session_id)) != key:
            self._twins.add(twin)
            self._found_twin.fire()

    def _known(self, session_id: str) -> tuple[str | None] | None:
        query = "SELECT source FROM conversations WHERE session_id = ?"
        row: tuple[str | None] | None = self._run(query, (session_id,)).fetchone()
        return row

    def _store(self, session_id: str, source: str | None) -> None:
        added = self._run("REPLACE INTO conversations VALUES (?, ?)", (session_id, source))
        self._run("DELETE FROM conversations WHERE rowid <= ? - ?", (added.lastrowid, REMEMBERED))
