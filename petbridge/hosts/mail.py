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


class Letter(Struct, frozen=True):
    to: str
    filename: str
    message: Message


class Waiting(Struct):
    letter: Letter
    ok: bool = True


class Taken(Struct):
    filename: str
    # Why it was not put in an inbox, if it was not.
    refusal: str = ""


def put_in_inbox(root: Path, letter: Letter, host: str) -> None:
    """Its sender is named with `host`, whoever it claims to be. Blocking. Raises UserError."""
    sender = address(check_name(letter.message.sender), host)
    Inbox(root, letter.to).send(letter.message._replace(sender=sender), letter.filename)


async def next_letter(outbound: Outbound, posted: Signal) -> Letter:
    """The oldest, once there is one. It stays until `settle`."""

    def oldest() -> Letter | None:
        for filename in outbound.waiting():
            # Another link has just taken it, or someone has put a stray file there.
            with suppress(FileNotFoundError, ValueError):
                return checked(outbound.read(filename), Letter)
        return None

    while True:
        changed = posted.next()
        if letter := await trio.to_thread.run_sync(oldest):
            return letter
        await changed.wait()


def settle(root: Path, outbound: Outbound, taken: Taken) -> None:
    """A message that was refused goes back to its sender, with the reason. Blocking."""
    with suppress(FileNotFoundError):
        if taken.refusal:
            letter = checked(outbound.read(taken.filename), Letter)
            to = address(letter.to, outbound.host)
            subject = f"Not delivered to {to}: {taken.refusal}"[:500]
            returned = letter.message._replace(sender=_POSTMASTER, subject=subject)
            Inbox(root, letter.message.sender).send(returned, letter.filename)
        outbound.remove(taken.filename)


async def send(
    connection: Connection, root: Path, outbound: Outbound, posted: Signal, own_name: str
) -> NoReturn:
    while True:
        letter = await next_letter(outbound, posted)
        taken = Taken(letter.filename)
        try:
            reply = await connection.call("POST", f"/link/{own_name}/mail", letter)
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
            letter = read_reply(reply, Waiting, host).letter
            taken = await trio.to_thread.run_sync(_take, root, letter, host)
            read_reply(await connection.call("POST", f"{path}/taken", taken), Done, host)
            await trio.sleep(_PAUSE)
        except (Refusal, OSError):  # It stays there until this disk has room.
            await trio.sleep(_RETRY_SECONDS)


def _take(root: Path, letter: Letter, host: str) -> Taken:
    """The far side can make no inbox here, and is told of no path."""
    try:
        inbox = Inbox(root, letter.to)
        if not inbox.exists():
            raise UserError("There is no such inbox.")
        if len(unread := inbox.unread()) >= MAX_UNREAD and letter.filename not in unread:
            raise UserError(f"That inbox has {MAX_UNREAD} unread messages.")
        put_in_inbox(root, letter, host)
    except UserError as error:
        return Taken(letter.filename[:100], str(error))
    return Taken(letter.filename)
