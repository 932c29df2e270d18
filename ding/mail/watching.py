"""Watching inboxes, and surveying each in a thread when it changes. It needs no session."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import trio

from ding.errors import UserError
from ding.mail.inbox import Inbox
from ding.mail.ledger import Ledger
from ding.mail.status import REFRESH_SECONDS, keep_fresh
from ding.mail.survey import Survey
from ding.mail.surveyor import survey_here, survey_in_subprocess
from ding.watch import SharedWatcher

log = logging.getLogger(__name__)

# While a sync pours in files, looking at the inbox takes at most a fifth of the time.
_REST_PER_WORK = 4
_THREADS = 8
# Past this many unread, starting a process costs about as much as the survey itself.
_LARGE = 20_000


class InboxWatcher:
    """What all watched inboxes share. None of them sees a change unless `run` is running."""

    def __init__(self, home: Path, max_per_hour: int) -> None:
        self.home, self.max_per_hour = home, max_per_hour
        self.folders = SharedWatcher()
        self.threads = trio.CapacityLimiter(_THREADS)

    async def run(self) -> None:
        # SQLite flushes the ledger to the disk whenever its last connection closes. This connection
        # stays open, so that no notice waits for that flush.
        with closing(Ledger(self.home)) as ledger:
            with suppress(UserError, OSError):  # Each survey reports a ledger that cannot be read.
                await trio.to_thread.run_sync(ledger.open)
            await self.folders.watcher.run()


class WatchedInbox:
    """Keeps an inbox in existence and its status fresh, and calls `surveyed` with each survey.

    An inbox or ledger that cannot be read gives a survey whose `fault` says why.
    """

    def __init__(
        self, watcher: InboxWatcher, inbox: Inbox, surveyed: Callable[[Survey], None]
    ) -> None:
        self.inbox = inbox
        self._watcher, self._surveyed = watcher, surveyed
        self._woken = trio.Event()
        self._refresh_at = -math.inf
        self._unread = 0

    def refresh(self) -> None:
        """Survey again. The ledger is not watched, so call this after changing it."""
        self._woken.set()

    async def run(self) -> None:
        folders = (self.inbox.folder, self.inbox.unread_folder)
        listening = self._watcher.folders.listening
        # A folder cannot be watched before it exists, and for a new user not even the root does.
        await trio.to_thread.run_sync(self._show_life, abandon_on_cancel=True)
        # Watching the root detects the inbox's folder being recreated. Other changes are ignored.
        with listening([self.inbox.root], lambda: None), listening(folders, self.refresh):
            while True:
                self._woken = trio.Event()
                found, worked = await trio.to_thread.run_sync(
                    self._look, limiter=self._watcher.threads, abandon_on_cancel=True
                )
                self._surveyed(found)
                await trio.sleep(worked * _REST_PER_WORK)
                # The periodic survey also covers a network folder, which reports no changes.
                changes_in = (found.changes_at or math.inf) - time.time()
                with trio.move_on_after(max(0, min(changes_in, REFRESH_SECONDS))):
                    await self._woken.wait()

    def _look(self) -> tuple[Survey, float]:
        """Surveys the inbox. Returns the survey, and the seconds of work that it took."""
        self._show_life()
        large = self._unread > _LARGE
        look, clock = (
            (survey_in_subprocess, time.monotonic) if large else (survey_here, time.thread_time)
        )
        began = clock()
        found = look(self._watcher.home, self.inbox, self._watcher.max_per_hour)
        self._unread = len(found.unread)
        return found, clock() - began

    def _show_life(self) -> None:
        # Surveys run at least every REFRESH_SECONDS, and may run much more often.
        if time.monotonic() < self._refresh_at:
            return
        self._refresh_at = time.monotonic() + REFRESH_SECONDS / 2
        try:
            self.inbox.create()
            keep_fresh(self.inbox)
        except OSError as error:
            log.warning("Cannot keep the status of %s fresh: %s", self.inbox.agent, error)
