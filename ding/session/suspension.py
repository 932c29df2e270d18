"""Resuming a program that has suspended itself, since there is no shell in which to run `fg`.

On Ctrl-Z an agent leaves raw mode, signals itself and waits for SIGCONT. The kernel drops a SIGTSTP
to a process group that has no shell, so the process may never stop: the only signs are the key and
the terminal's mode. A job under a shell in the session is left to that shell.
"""

import re

import trio

from ding.session.child import Child

# Ctrl-Z in the legacy, kitty and modifyOtherKeys encodings.
_CTRL_Z = re.compile(rb"\x1a|\x1b\[(122(:\d*)*;(5|69|133|197)(:1)?u|27;5;122~)")
# The program may take a while to begin waiting, and a SIGCONT too many does no harm.
_PAUSES = (0.2, 0.3, 0.5, 1, 2, 4)


class Resumer:
    def __init__(self, child: Child) -> None:
        self._child = child
        self._was_raw = False
        self._suspected = trio.Event()

    def saw_keys(self, keys: bytes) -> None:
        if _CTRL_Z.search(keys):
            self._suspected.set()

    def look(self) -> None:
        """Notices the program leaving raw mode, which catches a suspend key that was rebound."""
        was_raw, self._was_raw = self._was_raw, not self._child.reads_lines()
        if was_raw and not self._was_raw:
            self._suspected.set()

    async def run(self) -> None:
        while True:
            await self._suspected.wait()
            self._suspected = trio.Event()
            for pause in _PAUSES:
                await trio.sleep(pause)
                self._child.resume_if_suspended()
                if self._suspected.is_set():
                    break
