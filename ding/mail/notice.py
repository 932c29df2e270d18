"""The one line that tells an agent of its mail, and the claim that comes before it.

Typed text has the user's authority. So a notice holds only counts, valid sender names and file
names: nothing that a sender is free to word.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ding.mail.inbox import Inbox, is_address, is_name, read_head
from ding.mail.ledger import HOOK_REPLIES, Claim, Ledger, NoticeRoute
from ding.mail.status import read_status
from ding.mail.survey import survey

PREFIX = "[petbridge]"
MAX_SENDER = 32
# Keeps the line under 800 characters, past which Claude Code wraps a paste as an attachment.
MAX_NAMED = 5


class Terms(NamedTuple):
    """How a notice is worded, and how often one may go."""

    # Whether the agent has the MCP tools.
    tools: bool = False
    max_per_hour: int = 60


class Notice(NamedTuple):
    text: str
    claim: Claim


def origin(claimed: str) -> str:
    """` from ana`, or nothing if the claimed sender is not a short, valid name.

    `ana@box` is worded `ana on box`, since an `@` makes some agents look for a file.
    """
    if is_address(claimed):
        return f" from {claimed.replace('@', ' on ')}" if len(claimed) <= MAX_SENDER else ""
    return f" from {claimed}" if len(claimed) <= MAX_SENDER and is_name(claimed) else ""


def readers(tools: bool) -> tuple[str, str]:
    """The names of the tools, or else the commands, with which the agent lists and reads mail."""
    return ("st_msg_ls", "st_msg_read") if tools else ("petbridge msg ls", "petbridge msg read")


def word_notice(named: Sequence[tuple[str, str]], total: int, tools: bool) -> str:
    """Words a notice of `total` messages. `named` has the first few, as (file name, sender).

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


def claim_notice(
    ledger: Ledger, inbox: Inbox, terms: Terms, now: float, way: str = NoticeRoute.KEYS
) -> Notice | None:
    """Claims all waiting mail and returns its notice. None if there is none, or it is held.

    Only a hook's reply repeats an unconfirmed notice, since the earlier notice may still be in the
    input box or the agent's queue. If the notice is then not sent, call `ledger.give_back`.
    """
    while True:
        # The scan comes before the lock, so that one large inbox holds up no other.
        revision = ledger.revision(inbox)
        found = survey(ledger, inbox, terms.max_per_hour, now)
        repeats = found.unconfirmed if way in HOOK_REPLIES else ()
        names = sorted([*found.waiting, *repeats])
        if found.held or not names:
            return None
        folder = inbox.unread_folder
        named = [(name, read_head(folder / name).sender) for name in names[:MAX_NAMED]]
        with ledger.exclusively():
            if ledger.revision(inbox) == revision and not read_status(inbox).holds_mail:
                claim = ledger.record(inbox, names, way, now)
                ledger.prune(inbox, found.unread, now)
                return Notice(word_notice(named, len(names), terms.tools), claim)
