"""One look at an inbox: what waits to be announced, and what holds it back."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ding.mail.inbox import HEAD_CHARS, Inbox, read_text
from ding.mail.ledger import RECEIPT_SECONDS, Ledger
from ding.mail.message import looks_cut_off
from ding.mail.status import read_status

# A file that looks cut off is taken as it is once nobody has written to it for this long.
SETTLE_SECONDS = 5
# Only this many of the newest files are checked for being cut off. That is more than a writer has
# open at once, and avoids reading a whole backlog before the first notice.
_NEWEST_CHECKED = 200


class Survey(NamedTuple):
    status: str = "unknown"
    unread: Sequence[str] = ()
    # Unread, complete and never announced.
    waiting: Sequence[str] = ()
    # Unread, and announced too long ago for a receipt to be on its way.
    unconfirmed: Sequence[str] = ()
    # Why nothing may be announced now, or "".
    held: str = ""
    # When a timeout will next change one of the fields above.
    changes_at: float | None = None
    # Why the inbox or the ledger could not be read, or "".
    fault: str = ""


def survey(ledger: Ledger, inbox: Inbox, max_per_hour: int, now: float) -> Survey:
    status = read_status(inbox)
    unread = inbox.unread()
    announced = ledger.announced(inbox)
    new = [name for name in unread if name not in announced]
    ready = {name: _ready_at(inbox.unread_folder / name, now) for name in new[-_NEWEST_CHECKED:]}
    overdue = {name: at + RECEIPT_SECONDS for name, at in ledger.without_receipt(inbox).items()}
    limited_until = ledger.limited_until(inbox, max_per_hour, now)
    status_settles = 0 if status.word else _settles_at(status.written or 0, now)

    if status.holds_mail:
        held = f"its status is {status.word}"
    elif status_settles > now:
        held = "its status is being rewritten"
    elif limited_until:
        held = f"it has had {max_per_hour} notices within the hour (max_per_hour)"
    else:
        held = ""
    times = (*ready.values(), *overdue.values(), limited_until or 0, status_settles)
    return Survey(
        status=status.shown(now),
        unread=unread,
        waiting=[name for name in new if ready.get(name, 0) <= now],
        unconfirmed=[name for name in unread if name in overdue and overdue[name] <= now],
        held=held,
        changes_at=min((at for at in times if now < at < float("inf")), default=None),
    )


def _ready_at(path: Path, now: float) -> float:
    """When a message may be announced. An empty file waits indefinitely for its writer."""
    try:
        stat = path.stat()
        if stat.st_size == 0:
            return float("inf")
        settles_at = _settles_at(stat.st_mtime, now)
        return settles_at if settles_at > now and looks_cut_off(read_text(path, HEAD_CHARS)) else 0
    except OSError:
        return float("inf")


def _settles_at(written: float, now: float) -> float:
    """When a file counts as complete. An mtime far in the future came by sync, so it already is."""
    return written + SETTLE_SECONDS if written < now + SETTLE_SECONDS else 0
