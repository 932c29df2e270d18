"""Turns that petbridge sends: accepting one, and the text of each prompt.

A prompt's text is in a file of its own, and never in the database, whose log and free pages would
keep it after it was deleted.
"""

from functools import partial
from pathlib import Path

import trio

from ding.files import write_atomically
from ding.paths import private_folder
from petbridge.core.turns import ENDED, UNDELIVERED, Stage, Turn, moved
from petbridge.flow.turns import TurnTable
from petbridge.store.database import StorageError

# How long an undelivered prompt is kept, counted from when it was accepted or due, if later.
KEEP_SECONDS = 30 * 86400


class Queue:
    def __init__(self, table: TurnTable, home: Path, now: float) -> None:
        self.table = table
        self._folder = home / "prompts"
        table.forget_old(now)
        for turn in table.open("", *UNDELIVERED):
            if max(turn.at, turn.not_before) < now - KEEP_SECONDS:
                self.withdraw(turn)
        # A kill between writing a prompt's file and its row leaves an orphaned file.
        wanted = {turn.id for turn in table.open()}
        for file in self._folder.glob("*"):
            if file.name not in wanted:
                file.unlink()

    def prompts(self, agent: str = "") -> list[Turn]:
        """Returns the prompts that are not delivered yet, in delivery order."""
        return [turn for turn in self.table.open(agent, *UNDELIVERED) if turn.is_prompt]

    async def add_prompt(self, turn: Turn, text: str) -> None:
        """Queues a prompt, and returns once its text is on disk. Raises StorageError."""
        file = self._folder / turn.id
        try:
            private_folder(self._folder)
            await trio.to_thread.run_sync(
                partial(write_atomically, file, text.encode(), durable=True)
            )
            self.table.save(turn)
        except (OSError, StorageError) as error:
            file.unlink(missing_ok=True)
            raise StorageError(str(error)) from error

    async def text(self, id: str) -> str:
        """Returns a prompt's text. Raises OSError once its turn has ended or been withdrawn."""
        return (await trio.Path(self._folder / id).read_bytes()).decode()

    def withdraw(self, turn: Turn) -> Turn:
        """Withdraws a turn and erases its text. A notice is deleted: nothing reads it later."""
        turn = moved(turn, Stage.WITHDRAWN)
        self.table.save(turn) if turn.is_prompt else self.table.delete(turn)
        self.erase_text(turn)
        return turn

    def erase_text(self, turn: Turn) -> None:
        assert turn.stage in (*ENDED, Stage.WITHDRAWN)
        (self._folder / turn.id).unlink(missing_ok=True)
