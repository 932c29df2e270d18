"""Giving an ended agent another name, with all that is kept under its name.

That takes several writes, to the database and to its inbox. So the whole of it is written down
first, each write is safe to repeat, and the next hub finishes what a kill cut short.
"""

import logging
from contextlib import suppress
from pathlib import Path

import msgspec
import trio
from msgspec import Struct
from msgspec.structs import replace

from ding.errors import UserError
from ding.mail.inbox import Inbox, name_from
from ding.mail.moving import move_mail
from petbridge.agents.runs import Runs
from petbridge.core.turns import UNDELIVERED
from petbridge.flow.context import Context
from petbridge.store.database import StorageError, get_fact, set_fact
from petbridge.witness.names import Names

_FACT = "renamings"

log = logging.getLogger("petbridge")


class Renaming(Struct, frozen=True, kw_only=True):
    """A stored format: add fields with defaults, and rename none."""

    old: str
    new: str
    # The ids of the agents and the worktrees.
    agents: tuple[str, ...]
    worktrees: tuple[str, ...]
    # The mail root, and the file names of the messages. Later mail is for whoever has the name.
    root: str = ""
    mail: tuple[str, ...] = ()

    def reversed(self) -> "Renaming":
        return replace(self, old=self.new, new=self.old)


class Renamer:
    def __init__(self, context: Context, runs: Runs, names: Names) -> None:
        self._context, self._db, self._runs, self._names = context, context.db, runs, names
        self._under_way = msgspec.convert(get_fact(self._db, _FACT, []), list[Renaming])
        # Now, before any agent can be started with either inbox.
        for renaming in self._under_way:
            try:
                self._rename_records(renaming)
                self._move_mail(renaming)
                self._note(renaming, is_over=True)
            except (OSError, StorageError) as error:
                log.warning("Cannot finish renaming %s to %s: %s", *_names(renaming), error)

    async def rename(self, renaming: Renaming) -> None:
        """Raises StorageError, and UserError if the mail cannot be moved."""
        self._note(renaming, is_over=False)
        await self._db.sync()
        self._rename_records(renaming)
        try:
            await trio.to_thread.run_sync(self._move_mail, renaming)
        except OSError as error:
            raise UserError(f"The mail of {renaming.old} cannot be moved: {error}.") from None
        with suppress(StorageError):
            self._note(renaming, is_over=True)

    def _note(self, renaming: Renaming, *, is_over: bool) -> None:
        """A renaming replaces the one that it takes back."""
        others = [each for each in self._under_way if {*_names(each)} != {*_names(renaming)}]
        under_way = others if is_over else [*others, renaming]
        with self._db.transaction():
            set_fact(self._db, _FACT, under_way)
        self._under_way = under_way

    def _rename_records(self, renaming: Renaming) -> None:
        turns, worktrees, name = self._context.turns, self._context.worktrees, renaming.new
        runs = [run for run in self._runs.called(renaming.old) if run.agent in renaming.agents]
        # So that a conversation which is resumed by hand is the same agent, with its mail.
        for run in runs:
            if run.conversation:
                self._names.remember(name_from(name), run.conversation, run.agent)
        self._runs.rename(runs, name)
        for agent in renaming.agents:
            turns.save(*(replace(turn, name=name) for turn in turns.open(agent, *UNDELIVERED)))
        for worktree in filter(None, map(worktrees.get, renaming.worktrees)):
            worktrees.save(replace(worktree, owner=name))

    def _move_mail(self, renaming: Renaming) -> None:
        if renaming.mail:
            old, new = (Inbox(Path(renaming.root), name_from(name)) for name in _names(renaming))
            move_mail(self._context.home, old, new, renaming.mail)


def _names(renaming: Renaming) -> tuple[str, str]:
    return renaming.old, renaming.new
