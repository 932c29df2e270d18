"""Carrying mail over a link. A message keeps its file name, so one sent twice arrives once."""

import math
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import trio
from msgspec import Struct

from ding.errors import UserError
from ding.mail.inbox import Inbox, check_name
from ding.mail.message import Message
from petbridge.core.access import Refusal
from petbridge.core.untrusted import checked
from petbridge.flow.signals import Signal
from petbridge.mail.outbound import Outbound
from petbridge.peers.ssh.connection import Connection
from petbridge.peers.ssh.names import address
from petbridge.peers.ssh.reports import Done, read_reply

# Mail fetched from a far host is refused once the inbox has this many unread messages.
MAX_UNREAD = 1000
# Seconds to wait between two messages fetched from a far host.
_PAUSE = 0.02
_RETRY_SECONDS = 5.0
_POSTMASTER = "petbridge"


class OutboundMessage(Struct, frozen=True):
    """A message on its way to the inbox `to` on another host."""

    to: str
    filename: str
    message: Message


class Waiting(Struct):
    addressed: OutboundMessage
    ok: bool = True


class MailReceipt(Struct):
    filename: str
    # Why the message was refused. Empty if it reached an inbox.
    refusal: str = ""


def put_in_inbox(root: Path, addressed: OutboundMessage, host: str) -> None:
    """Deliver a message from `host`. Blocking. Raises UserError.

    The sender is rewritten to `NAME@host`, so that it cannot pose as a sender on another host.
    """
    sender = address(check_name(addressed.message.sender), host)
    Inbox(root, addressed.to).send(addressed.message._replace(sender=sender), addressed.filename)


async def next_message(outbound: Outbound, posted: Signal) -> OutboundMessage:
    """Wait for a queued message, and return the oldest. It stays queued until `settle`."""

    def oldest() -> OutboundMessage | None:
        for filename in outbound.waiting():
            # Another link has just taken it, or someone has put a stray file there.
            with suppress(FileNotFoundError, ValueError):
                return checked(outbound.read(filename), OutboundMessage)
        return None

    while True:
        changed = posted.next()
        if addressed := await trio.to_thread.run_sync(oldest):
            return addressed
        await changed.wait()


def settle(root: Path, outbound: Outbound, taken: MailReceipt) -> None:
    """Dequeue a message. If it was refused, return it to its sender with the reason. Blocking."""
    with suppress(FileNotFoundError):
        if taken.refusal:
            addressed = checked(outbound.read(taken.filename), OutboundMessage)
            to = address(addressed.to, outbound.host)
            subject = f"Not delivered to {to}: {taken.refusal}"[:500]
            returned = addressed.message._replace(sender=_POSTMASTER, subject=subject)
            Inbox(root, addressed.message.sender).send(returned, addressed.filename)
        outbound.remove(taken.filename)


async def send(
    connection: Connection, root: Path, outbound: Outbound, posted: Signal, own_name: str
) -> NoReturn:
    while True:
        addressed = await next_message(outbound, posted)
        taken = MailReceipt(addressed.filename)
        try:
            reply = await connection.call("POST", f"/link/{own_name}/mail", addressed)
            read_reply(reply, Done, outbound.host)
        except Refusal as refusal:
            if refusal.status != 400:
                await trio.sleep(_RETRY_SECONDS)
                continue
            taken.refusal = refusal.message
        await trio.to_thread.run_sync(settle, root, outbound, taken)


async def fetch(connection: Connection, root: Path, host: str, own_name: str) -> NoReturn:
    path = f"/link/{own_name}/mail"
    while True:
        try:
            reply = await connection.call("GET", path, seconds=math.inf)
            addressed = read_reply(reply, Waiting, host).addressed
            taken = await trio.to_thread.run_sync(_take, root, addressed, host)
            read_reply(await connection.call("POST", f"{path}/taken", taken), Done, host)
            await trio.sleep(_PAUSE)
        except (Refusal, OSError):
            # The call failed, or this disk is full. The far hub keeps the message meanwhile.
            await trio.sleep(_RETRY_SECONDS)


def _take(root: Path, addressed: OutboundMessage, host: str) -> MailReceipt:
    """Deliver fetched mail. The far side cannot create an inbox here, or learn a local path."""
    try:
        inbox = Inbox(root, addressed.to)
        if not inbox.exists():
            raise UserError("There is no such inbox.")
        if len(unread := inbox.unread()) >= MAX_UNREAD and addressed.filename not in unread:
            raise UserError(f"That inbox has {MAX_UNREAD} unread messages.")
        put_in_inbox(root, addressed, host)
    except UserError as error:
        return MailReceipt(addressed.filename[:100], str(error))
    return MailReceipt(addressed.filename)
