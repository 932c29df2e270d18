"""Moving unread mail to another inbox, when its agent gets another name. Blocking."""

import time
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path

from ding.errors import UserError
from ding.mail.inbox import Inbox
from ding.mail.ledger import Ledger, NoticeRoute


def move_mail(home: Path, old: Inbox, new: Inbox, filenames: Collection[str]) -> None:
    """Moves those of the messages that are still in `old`. Raises OSError.

    A message that the agent is known to have been told of is not announced again.
    """
    # Without the ledger the mail is announced once more, which is better than leaving it behind.
    with suppress(UserError), closing(Ledger(home)) as ledger, ledger.exclusively():
        confirmed = ledger.announced(old) - ledger.without_receipt(old).keys()
        if told := sorted(confirmed.intersection(filenames)):
            # Recorded as a listing at start, since that does not count towards `max_per_hour`.
            ledger.confirm_claim(ledger.record(new, told, NoticeRoute.START, time.time()))
    old.move_unread(new, filenames)
