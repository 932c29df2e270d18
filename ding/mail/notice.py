"""The one line that tells an agent of its mail, and the claim that comes before it.

Typed text has the user's authority. So a notice holds only counts, valid sender names and file
names: nothing that a sender is free to word.
"""

from collections.abc import Sequence

from msgspec import Struct

from ding.mail.inbox import Inbox, is_name, read_head
from ding.mail.ledger import RECEIPT_SECONDS, Ledger, Receipt, Way
from ding.mail.survey import survey

PREFIX = "[petbridge]"
MAX_SENDER = 32
# Keeps the line under 800 characters, past which Claude Code wraps a paste as an attachment.
MAX_NAMED = 5


class Offer(Struct, frozen=True):
    """A supervisor's word to a host that mail is waiting, and the terms for announcing it."""

    # Whether the agent has the MCP tools.
    tools: bool = False
    max_per_hour: int = 60


def origin(claimed: str) -> str:
    """` from ana`, or nothing if the claimed sender is not a short, valid name."""
    return f" from {claimed}" if len(claimed) <= MAX_SENDER and is_name(claimed) else ""


def readers(tools: bool) -> tuple[str, str]:
    """What the agent lists mail with, and what it reads it with."""
    return ("st_msg_ls", "st_msg_read") if tools else ("petbridge msg ls", "petbridge msg read")


def word_notice(named: Sequence[tuple[str, str]], total: int, tools: bool) -> str:
    """`named` has a file name and claimed sender for the first few of `total` messages.

    The final space keeps Codex from opening a completion popup on the last word.
    """
    ls, read = readers(tools)
    if total == 1:
        [(filename, sender)] = named
        return f"{PREFIX} New message{origin(sender)}: {filename}. Read it with {read}. "
    listed = ", ".join(filename + origin(sender) for filename, sender in named)
    if total == len(named):
        return f"{PREFIX} {total} new messages: {listed}. Read them with {read}. "
    return (
        f"{PREFIX} {total} new messages: {listed} and {total - len(named)} more. "
        f"List them with {ls} and read them with {read}. "
    )


class Announcer:
    """One inbox's side of the ledger, for a host or a hook."""

    def __init__(self, ledger: Ledger, inbox: Inbox) -> None:
        self.ledger = ledger
        self.inbox = inbox

    def claim(self, offer: Offer, now: float, way: Way = Way.HOST) -> str | None:
        """The notice for all that waits, which nobody else will now announce. None if nothing may.

        A host never repeats a notice, since its text may still be in the input box. A hook does.
        """
        with self.ledger.exclusively():
            found = survey(self.ledger, self.inbox, offer.max_per_hour, now)
            names = found.waiting if way is Way.HOST else sorted(found.waiting + found.unconfirmed)
            if found.held or not names:
                return None
            self.ledger.record(self.inbox, names, way, now)
            self.ledger.prune(self.inbox, found.unread, now)
        folder = self.inbox.unread_folder
        named = [(name, read_head(folder / name).sender) for name in names[:MAX_NAMED]]
        return word_notice(named, len(names), offer.tools)

    def confirm(self, now: float, receipt: Receipt = Receipt.TURN) -> None:
        """A turn began. One that begins much later is someone else's, and proves nothing."""
        self.ledger.confirm(self.inbox, Way.HOST, receipt, since=now - RECEIPT_SECONDS)
