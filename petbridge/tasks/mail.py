"""Writing task mail into inboxes. File names are stored first, so a retry makes no duplicate."""

import math
from pathlib import Path

import trio

from ding.errors import UserError
from ding.mail.inbox import Inbox
from ding.mail.message import Message
from petbridge.store.database import transaction
from petbridge.tasks.journal import Journal
from petbridge.tasks.records import PendingMail

RETRY_SECONDS = 10.0


class MailWriter:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._problems: list[str] = []

    def report(self) -> dict[str, object]:
        return {"problems": self._problems}

    async def run(self) -> None:
        while True:
            changed, problems = self._journal.changed.next(), set()
            for mail in self._journal.store.pending_mail():
                try:
                    await trio.to_thread.run_sync(_write, mail, abandon_on_cancel=True)
                except (OSError, UserError) as error:
                    problems.add(f"Task mail for {mail.inbox} waits to be written: {error}")
                else:
                    with transaction(self._journal.context.db):
                        self._journal.store.drop_mail(mail)
            self._problems = sorted(problems)
            with trio.move_on_after(RETRY_SECONDS if problems else math.inf):
                await changed.wait()


def _write(mail: PendingMail) -> None:
    message = Message(mail.body, sender="petbridge", subject=mail.subject, tags=("task",))
    Inbox(Path(mail.root), mail.inbox).send(message, mail.filename)
