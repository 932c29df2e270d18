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
from petbridge.hosts.connection import Connection
from petbridge.hosts.names import address
from petbridge.hosts.reports import Done, read_reply
from petbridge.mail.outbound import Outbound

# A far side may not fill an inbox beyond this.
MAX_UNREAD = 1000
# Between two messages from a far side.
_PAUSE = 0.02
_RETRY_SECONDS = 5.0
_POSTMASTER = "petbridge"


class Addressed(Struct, frozen=True):
    """A message on its way to the inbox `to` on another host."""

    to: str
    filename: str
    message: Message


class Waiting(Struct):
    addressed: Addressed
    ok: bool = True


class Taken(Struct):
    filename: str
    # Why it was not put in an inbox, if it was not.
    refusal: str = ""


def put_in_inbox(root: Path, addressed: Addressed, host: str) -> None:
    """Its sender is named with `host`, whoever it claims to be. Blocking. Raises UserError."""
    sender = address(check_name(addressed.message.sender), host)
    Inbox(root, addressed.to).send(addressed.message._replace(sender=sender), addressed.filename)


async def next_message(outbound: Outbound, posted: Signal) -> Addressed:
    """The oldest, once there is one. It stays until `settle`."""

    def oldest() -> Addressed | None:
        for filename in outbound.waiting():
            # Another link has just taken it, or someone has put a stray file there.
            with suppress(FileNotFoundError, ValueError):
                return checked(outbound.read(filename), Addressed)
        return None

    while True:
        changed = posted.next()
        if addressed := await trio.to_thread.run_sync(oldest):
            return addressed
        await changed.wait()


def settle(root: Path, outbound: Outbound, taken: Taken) -> None:
    """A message that was refused goes back to its sender, with the reason. Blocking."""
    with suppress(FileNotFoundError):
        if taken.refusal:
            addressed = checked(outbound.read(taken.filename), Addressed)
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
        taken = Taken(addressed.filename)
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
        except (Refusal, OSError):  # It stays there until this disk has room.
            await trio.sleep(_RETRY_SECONDS)


def _take(root: Path, addressed: Addressed, host: str) -> Taken:
    """The far side can make no inbox here, and is told of no path."""
    try:
        inbox = Inbox(root, addressed.to)
        if not inbox.exists():
            raise UserError("There is no such inbox.")
        if len(unread := inbox.unread()) >= MAX_UNREAD and addressed.filename not in unread:
            raise UserError(f"That inbox has {MAX_UNREAD} unread messages.")
        put_in_inbox(root, addressed, host)
    except UserError as error:
        return Taken(addressed.filename[:100], str(error))
    return Taken(addressed.filename)
