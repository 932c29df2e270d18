"""A session host's side of a notice: claim it, look at the screen, then type it or give it back.

The ledger may be locked by another process, so it is used from a thread, and keys and output keep
flowing meanwhile. The screen can change during that wait, so it is checked again after the claim.
"""

import contextlib
import logging
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path

import trio
from msgspec.structs import replace

from ding.errors import UserError
from ding.mail.inbox import Inbox
from ding.mail.ledger import RECEIPT_SECONDS, Claim, Ledger
from ding.mail.notice import Terms, claim_notice
from ding.session.clients import Client, Clients
from ding.session.info import SessionSpec

_RETRY_SECONDS = 1
log = logging.getLogger(__name__)


class Announcer:
    """Announces mail for one run of the program. Calls `changed` when there is news to publish."""

    def __init__(
        self,
        home: Path,
        spec: SessionSpec,
        clients: Clients,
        may_type: Callable[[], bool],
        type_notice: Callable[[str], None],
        changed: Callable[[], None],
    ) -> None:
        self.ledger_changes = 0
        self.fault: str | None = None
        self._ledger, self._inbox = Ledger(home), Inbox(Path(spec.root), spec.inbox)
        self._clients = clients
        self._may_type, self._type_notice, self._changed = may_type, type_notice, changed
        self._typed: Claim | None = None
        # Pending ledger writes: receipts, and claims to give back. New claims wait for these.
        self._unwritten: deque[Callable[[], None]] = deque()
        self._woken = trio.Event()

    def consider(self) -> None:
        """Tries to announce mail. Call it when an offer arrives, or the gate may have opened."""
        if self._offering_client():
            self._woken.set()

    def notice_taken(self) -> None:
        """Confirms the last notice as a turn begins. A much later turn is unrelated to it."""
        if self._typed and time.time() < self._typed.at + RECEIPT_SECONDS:
            self._unwritten.append(partial(self._ledger.confirm_claim, self._typed))
            self._woken.set()

    async def run(self) -> None:
        try:
            while True:
                self._woken = trio.Event()
                try:
                    await self._write()
                    await self._announce()
                except (OSError, UserError) as error:
                    self._set_fault(str(error))
                    await trio.sleep(_RETRY_SECONDS)
                else:
                    self._set_fault(None)
                    await self._woken.wait()
        finally:
            with trio.CancelScope(shield=True), contextlib.suppress(OSError, UserError):
                await self._write()
            self._ledger.close()

    async def _announce(self) -> None:
        client = self._offering_client()
        if not (client and (offer := client.offer) and self._may_type()):
            return
        terms = Terms(offer.tools, offer.max_per_hour)
        notice = await trio.to_thread.run_sync(
            claim_notice, self._ledger, self._inbox, terms, time.time()
        )
        if notice and not self._may_type():
            self._unwritten.append(partial(self._ledger.give_back, notice.claim))
            self._woken.set()
            return
        if client.offer is offer:
            client.offer = replace(offer, mail=False)
        if notice:
            self._type_notice(notice.text)
            self._typed = notice.claim
            self._count_change()

    async def _write(self) -> None:
        while self._unwritten:
            await trio.to_thread.run_sync(self._unwritten[0])
            self._unwritten.popleft()
            self._count_change()

    def _offering_client(self) -> Client | None:
        return next(
            (client for client in self._clients if client.offer and client.offer.mail), None
        )

    def _count_change(self) -> None:
        self.ledger_changes += 1
        self._changed()

    def _set_fault(self, fault: str | None) -> None:
        if fault != self.fault:
            self.fault = fault
            self._changed()
            if fault:
                log.error("Cannot announce mail: %s", fault)
