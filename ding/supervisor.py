"""Finds the sessions in the state folder, and follows each for as long as it lives.

A supervisor never types. Session hosts do, after a claim in the ledger, so any number of
supervisors may run.
"""

import logging
import time
from collections.abc import Callable
from pathlib import Path

import trio

from ding.errors import UserError
from ding.follower import Follower, MailState
from ding.mail.watching import InboxWatcher
from ding.session import wire
from ding.session.control import NoAnswer, NotRunning
from ding.session.folder import (
    names_with_a_socket,
    read_record,
    session_names,
    sessions_folder,
    socket_file,
)
from ding.session.info import SessionInfo
from ding.session.link import SessionLink, open_link
from ding.watch import Watcher

__all__ = ["MailState", "Supervisor"]

log = logging.getLogger(__name__)

# How long start-up waits for session hosts that do not answer.
_FIRST_REPORTS_SECONDS = 2
_RECONNECT_SECONDS = 2
# How long `problems` lists a session whose files were deleted and then restored.
_RESTORED_SECONDS = 600


class Supervisor:
    """`report` is called with each change of a live session, and last with one that has an `exit`.

    `gone` follows when its session host has left. `has_tools` says whether a session's agent can
    call the MCP tools, and runs in a thread. A session host is offered mail only while `use_keys`
    says so: call `refresh` when its answer changes.
    """

    def __init__(
        self,
        home: Path,
        *,
        max_per_hour: int,
        has_tools: Callable[[SessionInfo], bool],
        report: Callable[[SessionInfo, MailState], None],
        gone: Callable[[str], None],
        use_keys: Callable[[SessionInfo], bool] = lambda info: True,
        only: str | None = None,
    ) -> None:
        self.inboxes = InboxWatcher(home, max_per_hour)
        self._home, self._only = home, only
        self._has_tools, self._use_keys = has_tools, use_keys
        self._report, self._gone = report, gone
        self._followers: dict[str, Follower] = {}
        self._ended: set[str] = set()
        self._rescan = trio.Event()
        self._changes = 0
        self._without_socket: list[str] = []
        self._watcher = Watcher(self._folder_changed, writes=False)

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Calls `task_status.started` once every session that is already live has been reported."""
        # The two folders above the sessions folder are watched to see it created or recreated.
        self._watcher.watch([sessions_folder(self._home), self._home, self._home.parent])
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self.inboxes.run)
            nursery.start_soon(self._watcher.run)
            await self._scan(nursery)
            with trio.move_on_after(_FIRST_REPORTS_SECONDS):
                for follower in list(self._followers.values()):
                    await follower.reported.wait()
            task_status.started()
            while True:
                await self._rescan.wait()
                self._rescan = trio.Event()
                await self._scan(nursery)

    def problems(self) -> list[str]:
        """The current problems, one message each, for the hub's `/health`."""
        polling = self._watcher.problem or self.inboxes.folders.watcher.problem
        problems = [polling] if polling else []
        for name, follower in self._followers.items():
            if name in self._without_socket:
                problems.append(
                    f"The socket of session {name} was deleted. "
                    f"If it does not come back, run `petbridge pty kill {name}`."
                )
            elif follower.restored_at > time.time() - _RESTORED_SECONDS:
                problems.append(f"The files of session {name} were deleted, and are restored.")
        return problems

    def refresh(self, name: str) -> None:
        """Look at a session's inbox again, as after one of its hooks has used the ledger."""
        if follower := self._followers.get(name):
            follower.refresh()

    def pass_on(self, name: str, veto: str | None, turn: str = "") -> None:
        """Forwards the hooks' `veto` and `turn` to a session host. See `wire.MailOffer`."""
        if follower := self._followers.get(name):
            follower.pass_on(veto, turn)

    def link(self, name: str) -> SessionLink | None:
        follower = self._followers.get(name)
        return follower.link if follower else None

    def _folder_changed(self, folder: Path) -> None:
        if folder == sessions_folder(self._home):
            self._changes += 1
            self._rescan.set()

    async def _scan(self, nursery: trio.Nursery) -> None:
        changes, known = self._changes, set(self._followers)
        found, self._without_socket = await trio.to_thread.run_sync(
            lambda: (self._running(known), self._lacking_socket(known))
        )
        for name in found:
            self._followers[name] = Follower(
                self.inboxes, self._has_tools, self._use_keys, self._report
            )
            nursery.start_soon(self._follow, name, changes)

    def _lacking_socket(self, names: set[str]) -> list[str]:
        """The running sessions whose socket is missing. An ended session is meant to have none."""
        missing = (name for name in names if not socket_file(self._home, name).exists())
        records = {name: read_record(self._home, name) for name in missing}
        return [name for name, record in records.items() if not (record and record.info.exit)]

    def _running(self, known: set[str]) -> list[str]:
        names = [self._only] if self._only else session_names(self._home)
        # An ended session's record is not read again until a new session host listens in its name.
        self._ended = self._ended.intersection(names) - names_with_a_socket(self._home)
        unread = (name for name in names if name not in known and name not in self._ended)
        records = list(filter(None, (read_record(self._home, name) for name in unread)))
        self._ended |= {record.spec.name for record in records if record.info.exit}
        return [record.spec.name for record in records if not record.info.exit]

    async def _follow(self, name: str, changes: int) -> None:
        follower = self._followers[name]
        try:
            async with open_link(self._home, name) as link:
                await follower.follow(link)
        except* NotRunning:
            pass
        except* NoAnswer:
            follower.reported.set()
            self._rescan.set()  # to see whether its socket is missing
            await trio.sleep(_RECONNECT_SECONDS)
            changes = -1
        except* (UserError, OSError, wire.WireError) as errors:
            log.warning("Cannot follow session %s: %s", name, errors.exceptions[0])
        except* Exception:  # a bug triggered by one session must not stop the other followers
            log.exception("Cannot follow session %s", name)
        finally:
            del self._followers[name]
            follower.reported.set()
        if follower.link:
            self._gone(name)
        # Scans skipped this name while it was followed, and a new session host may have taken it.
        if changes != self._changes:
            self._rescan.set()
