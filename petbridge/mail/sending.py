"""Sending a message, and telling its sender if the recipient's notice will be delayed."""

import contextlib
import os
import time
from pathlib import Path

from ding.errors import UserError
from ding.mail.inbox import Inbox, check_name
from ding.mail.ledger import Ledger
from ding.mail.message import Message
from ding.mail.reading import guess
from ding.mail.status import read_status
from ding.mail.survey import survey
from ding.paths import state_home
from ding.session.control import find_session
from ding.session.folder import read_record, session_names
from ding.session.info import SessionInfo
from petbridge import client
from petbridge.core.agents import KEYS
from petbridge.mail.far_names import inbox_address
from petbridge.mail.outbound import outbound_to
from petbridge.mail.reached import PATIENCE, reached_by_hub
from petbridge.settings.mail import max_per_hour


def send(root: Path, to: str, message: Message) -> tuple[str, str]:
    """Like `post`, but `to` is an inbox's name or NAME@HOST."""
    name, at, host = inbox_address(root, to).partition("@")
    if not at:
        return post(Inbox(root, name), message)
    check_name(message.sender)
    outbound = outbound_to(state_home(), host.lower())
    filename = outbound.add(name, message)
    with contextlib.suppress(OSError):
        Inbox(root, message.sender).create()  # A far host can answer only an inbox that exists.
    return filename, _why_it_waits(outbound.host)


def _why_it_waits(host: str) -> str:
    try:
        links = client.call("POST", "/hosts/mail", timeout=PATIENCE)
    except UserError:
        return f"Queued for {host}. It goes once the hub runs."
    linked = [each["name"] for each in links["hosts"] if each["state"] == "connected"]
    if host in linked + links["linkedFrom"]:
        return ""
    return f"Queued, since {host} is unreachable. It goes when the link is back."


def post(inbox: Inbox, message: Message, filename: str = "") -> tuple[str, str]:
    """Deliver to a local inbox. Returns the file name and a note for the sender.

    The note is empty if the recipient's notice is going out now.
    """
    is_new = not inbox.exists()
    filename = inbox.send(message, filename)
    # The message is sent. A failure from here on must not make its sender send it again.
    with contextlib.suppress(OSError):
        Inbox(inbox.root, message.sender).create()  # So that the reader can find whom to answer.
    try:
        if is_new:
            note = f"There was no inbox named {inbox.agent}, so one was made."
            return filename, note + guess(inbox)
        reason = _why_held(inbox, filename)
    except (UserError, OSError) as error:
        reason = str(error).removesuffix(".")
    return filename, reason and f"Saved for {inbox.agent}. The notice is held: {reason}."


def _why_held(inbox: Inbox, filename: str) -> str:
    if (status := read_status(inbox)).holds_mail:
        return f"its status is {status.word}"
    # For the keys channel, ask the session host why it is not typing. For others, ask the hub.
    reached = [each for each in reached_by_hub() if _is_in(inbox, each["root"], each["inbox"])]
    reasons = [each["held"] for each in reached if each["channel"] != KEYS]
    reasons = reasons or [_why_not(session) for session in _sessions_of(inbox)]
    if not reasons:
        return "no session here has that inbox, so it waits for one, or for the agent's next hook"
    # Read the ledger last: the reasons above may be due to a turn that this very notice started.
    with contextlib.closing(Ledger(state_home())) as ledger:
        found = survey(ledger, inbox, max_per_hour(), time.time())
    if filename not in found.waiting:
        return ""
    return found.held or (reasons[0] if all(reasons) else "")


def _is_in(inbox: Inbox, root: str, name: str) -> bool:
    return os.path.realpath(os.path.join(root, name)) == os.path.realpath(inbox.folder)


def _why_not(session: SessionInfo) -> str:
    if session.held or session.supervised:
        return session.held or ""
    return f"nothing watches the inbox; start `petbridge run` or `petbridge ding {session.name}`"


def _sessions_of(inbox: Inbox) -> list[SessionInfo]:
    """Returns the running sessions that have `inbox`.

    Only their session hosts are asked, so that an unrelated stalled host cannot delay the sender.
    """
    home = state_home()
    found = (
        find_session(home, name)
        for name in session_names(home)
        if (record := read_record(home, name))
        and _is_in(inbox, record.spec.root, record.spec.inbox)
    )
    return [session for session in found if session and not session.exit]
