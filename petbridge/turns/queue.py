"""Turns that petbridge sends: accepting one, and the text of each prompt.

A prompt's text is in a file of its own, and never in the database, whose log and free pages would
keep it after it was deleted.
"""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import trio

from ding.errors import UserError
from ding.files import write_atomically
from ding.paths import private_folder
from petbridge.core.turns import ENDED, UNDELIVERED, Stage, Turn, moved
from petbridge.flow.turns import TurnTable
from petbridge.store.database import StorageError
from petbridge.turns import attachments
from petbridge.turns.attachments import Attachment

# How long an undelivered prompt is kept, counted from when it was accepted or due, if later.
KEEP_SECONDS = 30 * 86400
# For one agent.
MAX_OPEN_PROMPTS = 100


class Queue:
    """The turns that wait for this machine's agents, or for those of one linked `host`."""

    def __init__(self, table: TurnTable, home: Path, now: float, host: str = "") -> None:
        self.table, self._home, self._host = table, home, host
        self._folder = home / "prompts"
        for turn in table.open("", *UNDELIVERED, host=host):
            # `host remove --force` erases texts, and needs no hub to do so.
            is_erased = host and not (self._folder / turn.id).exists()
            if is_erased or max(turn.at, turn.not_before) < now - KEEP_SECONDS:
                self.withdraw(turn)
        # A kill between writing a prompt's file and its row leaves an orphaned file.
        wanted = {turn.id for turn in table.open(host=host)}
        for file in self._folder.glob("*"):
            if file.name not in wanted:
                file.unlink()

    def prompts(self, agent: str = "") -> list[Turn]:
        """Returns the prompts that are not delivered yet, in delivery order."""
        turns = self.table.open(agent, *UNDELIVERED, host=self._host)
        return [turn for turn in turns if turn.is_prompt]

    async def add_prompt(self, turn: Turn, text: str, files: Mapping[Path, Attachment]) -> None:
        """Queues a prompt, and returns once it is on disk. Raises UserError and StorageError."""
        if len(self.prompts(turn.agent)) >= MAX_OPEN_PROMPTS:
            raise UserError(f"{turn.name} has {MAX_OPEN_PROMPTS} prompts waiting. Withdraw some.")
        file = self._folder / turn.id
        try:
            if files:
                await trio.to_thread.run_sync(attachments.write, files)
            private_folder(self._folder)
            await trio.to_thread.run_sync(
                partial(write_atomically, file, text.encode(), durable=True)
            )
            self.table.save(turn)
        except (OSError, StorageError) as error:
            self._erase_files(turn)
            raise StorageError(str(error)) from error

    async def text(self, id: str) -> str:
        """Returns a prompt's text. Raises OSError once its turn has ended or been withdrawn."""
        return (await trio.Path(self._folder / id).read_bytes()).decode()

    def withdraw(self, turn: Turn) -> Turn:
        """Withdraws a turn and erases its text. A notice is deleted: nothing reads it later."""
        turn = moved(turn, Stage.WITHDRAWN)
        self.table.save(turn) if turn.is_prompt else self.table.delete(turn)
        self._erase_files(turn)
        return turn

    def delete(self, turn: Turn) -> None:
        self.table.delete(turn)
        self._erase_files(turn)

    def erase_text(self, turn: Turn) -> None:
        assert turn.stage in (*ENDED, Stage.WITHDRAWN)
        (self._folder / turn.id).unlink(missing_ok=True)

    def _erase_files(self, turn: Turn) -> None:
        (self._folder / turn.id).unlink(missing_ok=True)
        attachments.remove(self._home, turn.id)
