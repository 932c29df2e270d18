"""Which terminal shows which conversation. An app-server does not say, so it is worked out.

Codex itself closes a conversation a minute after its terminal has left it. That is the fallback
when the terminal is uncertain. Until then, each conversation that may have been left is in doubt.
"""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ding.processes import UNREADABLE, every_process, terminal_of
from petbridge.connectors import registry
from petbridge.connectors.vendors.codex.launch import joins_daemon, read_arguments

# A process's start time is accurate to about this many seconds.
_SLACK = 1.0


class Terminal(NamedTuple):
    """A Codex that draws an interface and is a client of the app-server."""

    pid: int
    started: float = 0
    folder: str = ""


class Seats:
    """The terminals that each conversation may be shown in."""

    def __init__(self) -> None:
        self._possible: dict[str, set[int]] = {}
        # Threads none of whose possible terminals has since closed or opened another thread.
        self._undisturbed: set[str] = set()

    def seat(
        self, thread: str, folder: str, opened: float, live: Collection[Terminal]
    ) -> list[str]:
        """Records that a thread was opened. Returns the threads it replaced, as after `/new`."""
        self._possible.pop(thread, None)
        older = [terminal for terminal in live if terminal.started <= opened + _SLACK]
        taken = {
            pid for pids in self._possible.values() if self._surplus(pids) >= 0 for pid in pids
        }
        here = {terminal.pid for terminal in older if terminal.folder in ("", folder)}
        # A thread that was resumed from another folder is in a terminal that shows nothing else.
        possible = here - taken or here or {terminal.pid for terminal in older} - taken
        same = [old for old, pids in self._possible.items() if pids == possible]
        replaced = same if len(possible) == 1 else []
        for old in replaced:
            del self._possible[old]
        self._disturb(possible)
        if possible:
            self._possible[thread] = possible
            self._undisturbed.add(thread)
        return replaced

    def in_doubt(self, thread: str) -> bool:
        """Whether the thread may be off screen: its terminals have too many threads to show."""
        own = self.of(thread)
        crowded = (pids for pids in self._possible.values() if self._surplus(pids) > 0)
        return thread not in self._undisturbed and any(own & pids for pids in crowded)

    def of(self, thread: str) -> set[int]:
        return self._possible.get(thread, set())

    def forget(self, thread: str) -> None:
        self._possible.pop(thread, None)

    def close(self, pid: int) -> list[str]:
        """Records that a terminal has exited. Returns the threads that are left with none."""
        self._disturb({pid})
        for pids in self._possible.values():
            pids.discard(pid)
        deserted = [thread for thread, pids in self._possible.items() if not pids]
        for thread in deserted:
            del self._possible[thread]
        return deserted

    def _surplus(self, terminals: set[int]) -> int:
        """The number of threads that can only be in `terminals`, minus the number of terminals."""
        return sum(pids <= terminals for pids in self._possible.values()) - len(terminals)

    def _disturb(self, terminals: set[int]) -> None:
        untouched = {thread for thread, pids in self._possible.items() if not pids & terminals}
        self._undisturbed &= untouched


def clients_of_daemon(codex_home: Path) -> list[Terminal]:
    """Finds the terminals that are clients of the shared daemon. Blocks: it scans all processes."""
    found: dict[int, Terminal] = {}
    launchers = set()
    for process in every_process():
        with suppress(*UNREADABLE, OSError):
            program = registry.program_of(process.cmdline())
            if not (program and program.connector.name == "codex" and terminal_of(process)):
                continue
            line, env = read_arguments(program.arguments), process.environ()
            home = env.get("CODEX_HOME") or os.path.join(env.get("HOME", ""), ".codex")
            if joins_daemon(line) and os.path.samefile(home, codex_home):
                folder = os.path.realpath(os.path.join(process.cwd(), line.value("--cd") or ""))
                found[process.pid] = Terminal(process.pid, process.create_time(), folder)
                launchers.add(process.ppid())
    return [terminal for pid, terminal in found.items() if pid not in launchers]
