"""An inbox's side of a delivery: its claim in the ledger, and its receipt."""

import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import trio

from ding.mail.hooks import at_prompt
from ding.mail.inbox import Inbox
from ding.mail.ledger import Ledger, NoticeRoute
from ding.mail.notice import Terms, claim_notice

T = TypeVar("T")


class Notices:
    """A claim is identified by its time, which the queue stores before the claim is made.

    Each call may raise UserError or OSError.
    """

    def __init__(self, home: Path, inbox: Inbox) -> None:
        self._home, self._inbox = home, inbox

    async def claim(self, terms: Terms, at: float, channel: str) -> str | None:
        """Claims the mail and returns the notice, or None if the mail is announced or held."""
        notice = await self._use(
            lambda ledger: claim_notice(ledger, self._inbox, terms, at, channel)
        )
        return notice.text if notice else None

    async def settle(self, at: float, *, taken: bool) -> None:
        """Confirm the claim or give it back, if it was made at all."""

        def settle(ledger: Ledger) -> None:
            if claim := ledger.claim_at(self._inbox, at):
                (ledger.confirm_claim if taken else ledger.give_back)(claim)

        await self._use(settle)

    async def note_turn_began(self) -> None:
        await self._use(lambda ledger: at_prompt(ledger, self._inbox, time.time()))

    async def take_back_listing(self) -> bool:
        """Undo a SessionStart hook's claim that no prompt has followed. False if there is none."""

        def take_back(ledger: Ledger) -> bool:
            before = ledger.revision(self._inbox)
            ledger.release(self._inbox, NoticeRoute.START, since=0)
            return ledger.revision(self._inbox) != before

        return await self._use(take_back)

    async def _use(self, work: Callable[[Ledger], T]) -> T:
        def run() -> T:
            with closing(Ledger(self._home)) as ledger:
                return work(ledger)

        return await trio.to_thread.run_sync(run)
