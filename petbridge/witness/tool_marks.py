"""Marks the conversations whose tool calls a channel reports, so that tool hooks can exit at once.

Each mark is an empty file, which `hooks/hook.sh` honours only while the hub's process is alive.
Beside it, a channel may write the id of a prompt that it reports too.
"""

import re
import shutil
from contextlib import suppress
from pathlib import Path

FOLDER = "tool-marks"
_FILE_NAME = re.compile(r"[\w-]{1,128}", re.ASCII)


class ToolMarks:
    def __init__(self, home: Path) -> None:
        self._folder = home / FOLDER
        self._marked: set[str] = set()
        shutil.rmtree(self._folder, ignore_errors=True)

    def __contains__(self, conversation_id: str) -> bool:
        return conversation_id in self._marked

    def add(self, conversation_id: str) -> None:
        """Marks a conversation. If the file cannot be made, its hooks keep reporting tool calls."""
        if conversation_id not in self._marked and _FILE_NAME.fullmatch(conversation_id):
            with suppress(OSError):
                self._folder.mkdir(exist_ok=True)
                (self._folder / conversation_id).touch()
                self._marked.add(conversation_id)

    def discard(self, conversation_id: str) -> None:
        if conversation_id in self._marked:
            self._marked.remove(conversation_id)
            for name in (conversation_id, f"{conversation_id}.prompt"):
                with suppress(OSError):
                    (self._folder / name).unlink()
