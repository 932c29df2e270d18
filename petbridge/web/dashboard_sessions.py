"""What the operator can do with a session: see its screen, write to it, and hold its mail."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import trio
from msgspec import Meta, Struct

from ding.mail.inbox import MAX_FIELD_CHARS, Inbox, login_name
from ding.mail.message import Message
from ding.mail.status import set_status
from ding.session import control, folder
from petbridge.core.access import Refusal, Scope
from petbridge.flow.context import Context
from petbridge.mail.sending import post
from petbridge.web.routes import Ok, Routes

T = TypeVar("T")


class Screen(Ok):
    text: str


class Declared(Struct):
    status: Literal["available", "busy", "away", "dnd", "offline"]


class NewMessage(Struct):
    body: str
    subject: Annotated[str, Meta(max_length=MAX_FIELD_CHARS)] = ""
    # Such as 1790000000000-k3x9qa.md. A retry with the same one sends nothing more.
    filename: str = ""


class Sent(Ok):
    filename: str
    # Why its notice is held, if it is.
    note: str


def routes(context: Context) -> Routes:
    routes, home = Routes(), context.home

    def inbox_of(name: str) -> Inbox:
        if record := folder.read_record(home, folder.check_name(name)):
            return Inbox(Path(record.info.root), record.info.inbox)
        raise control.not_running(home, name)

    @routes.get("/sessions/<name>/screen", Scope.OPERATOR)
    async def screen(name: str) -> Screen:
        """A session's screen, as plain text."""
        return Screen(await _in_thread(lambda: control.peek(home, folder.check_name(name))))

    @routes.post("/sessions/<name>/status", Scope.OPERATOR)
    async def declare(name: str, body: Declared) -> Ok:
        """Set the status of a session's inbox. `busy` and `dnd` hold its notices."""
        await _in_thread(lambda: set_status(inbox_of(name), body.status))
        return Ok()

    @routes.post("/sessions/<name>/messages", Scope.OPERATOR)
    async def send(name: str, body: NewMessage) -> Sent:
        """Put a message in a session's inbox, from the user that the hub runs as."""
        message = Message(body.body, login_name(), body.subject)
        return Sent(*await _in_thread(lambda: post(inbox_of(name), message, body.filename)))

    return routes


async def _in_thread(work: Callable[[], T]) -> T:
    try:
        return await trio.to_thread.run_sync(work, abandon_on_cancel=True)
    except control.NotRunning as error:
        raise Refusal(404, "not_found", str(error)) from None
    except OSError as error:
        raise Refusal(503, "unavailable", f"{error.filename}: {error.strerror}.") from None
