"""What a session host does with each thing that a client sends."""

from typing import Protocol

import trio
from msgspec.structs import replace

from ding.errors import UserError
from ding.session import gate, wire
from ding.session.clients import Client, Clients
from ding.session.info import SessionInfo
from ding.session.session import MAX_UNREAD_INPUT, Session
from ding.terminal.input import Input
from ding.terminal.keys import key_bytes

_APPLICATION_CURSOR = 1
# How long a program has to begin to redraw after a key, and then to finish.
_REDRAW_BEGINS = 0.5
_REDRAW_LASTS = 0.08
_CHANGED = "The screen has changed since you saw it, so nothing was typed. Look again."
_SWALLOWED = (
    "The keys were dropped: a permission request was being held, and its dialog comes up now. "
    "Look at it with `petbridge pty peek`."
)


class Keeper(Protocol):
    session: Session
    clients: Clients

    def follow_ssh_agent(self) -> None: ...

    async def end(self, *, restart: bool) -> SessionInfo: ...


async def handle(host: Keeper, client: Client, item: wire.Message | bytes) -> None:
    """Handles one message, or typed bytes, from a client. Raises UserError to refuse it."""
    session = host.session
    match item:
        case bytes():
            _take_input(session, client, item)
        case wire.Hello():
            pass  # the client compares the versions, since only it can show an error
        case wire.Describe():
            client.send(wire.Info(session.publish()))
        case wire.Watch():
            client.send(wire.Info(session.publish()))
            client.wants_reports = True
        case wire.Peek(scrollback):
            client.send(wire.Text(session.emulator.screen.text(scrollback=scrollback)))
        case wire.Send():
            client.send(wire.Done(await _send(session, item)))
        case wire.Look():
            client.send(await session.snapshot())
        case wire.Press():
            client.send(await _press(session, item))
        case wire.Attach():
            if item.by_agent and not item.watch_only:
                _refuse_if_waiting(session)
            host.clients.attach(client, item)
            host.follow_ssh_agent()
            session.follow_leader()
            session.repaint(client)
            if session.exit:
                client.send(wire.Info(session.publish()))
        case wire.Adjust(display) if client.attachment:
            client.attachment = replace(client.attachment, display=display)
            session.follow_leader()
        case wire.MailOffer():
            client.offer = item
            session.offered(item)
        case wire.Prompt(id, text):
            session.type_prompt(id, text)
            client.send(wire.Done())
        case wire.Banner(text):
            client.banner = text or None
            session.update_banner()
        case wire.Kill() | wire.Restart():
            client.send(wire.Info(await host.end(restart=isinstance(item, wire.Restart))))
        case _:
            raise UserError(
                f"The session host of {session.spec.name} does not understand that request. "
                "If petbridge has been upgraded, kill the session and run it again."
            )


def _take_input(session: Session, client: Client, data: bytes) -> None:
    """Passes on a client's input. Clients send whole sequences, so an unfinished one is a key."""
    if not client.attachment or not client.display or session.exit:
        return
    if client.attachment.by_agent and session.publish().waiting:
        return
    typed: list[bytes] = []
    pieces = client.keys.feed(data)
    if not client.keys.pasting:
        pieces += client.keys.flush()
    for kind, piece in pieces:
        if kind is Input.REPORT:
            session.type(b"".join(typed))
            typed.clear()
            session.child.input.write(piece)
        elif kind is not Input.REPLY:
            if kind is not Input.PASTE:
                client.swallowing = session.swallows_key()
            if not client.swallowing:
                typed.append(piece)
            client.typed_at = trio.current_time()
            if client.display != session.emulator.display:
                session.follow_leader()
    if typed:
        session.type(b"".join(typed))
        session.catch_echo()


async def _send(session: Session, request: wire.Send) -> str:
    parts = request.parts
    for kind, name in parts:
        if kind == "key":
            key_bytes(name)  # a bad name is refused before anything is typed
    for index in range(len(parts)):
        await trio.sleep(request.delay if index else 0)
        if request.by_agent:
            _refuse_if_waiting(session)
        _refuse_unless_reading(session)
        if session.swallows_key():
            return _SWALLOWED
        session.type(_bytes_of(session, parts[index:]))
    return ""


async def _press(session: Session, request: wire.Press) -> wire.Snapshot | wire.Stale:
    """Types the keys if the digest still matches. Nothing is awaited between those two steps."""
    _refuse_unless_reading(session)
    parts = request.parts
    if not all(kind == "key" or text.isprintable() for kind, text in parts):
        raise UserError("Text must be one line with no control characters. Send those as keys.")
    keys = b"".join(_bytes_of(session, parts[index:]) for index in range(len(parts)))
    # Input that the program has yet to read would act on this screen before these keys do.
    if request.digest != await session.digest() or session.child.input.backlog:
        return wire.Stale(_CHANGED)
    if session.swallows_key():
        return wire.Stale(_SWALLOWED)
    session.type(keys)
    with trio.move_on_after(_REDRAW_BEGINS):
        await session.next_output()
        await trio.sleep(_REDRAW_LASTS)
    return await session.snapshot()


def _refuse_unless_reading(session: Session) -> None:
    if session.exit:
        raise UserError(f"Session {session.spec.name} has ended.")
    if session.child.input.backlog > MAX_UNREAD_INPUT:
        raise UserError(f"The program in session {session.spec.name} is not reading its input.")


def _bytes_of(session: Session, parts: tuple[tuple[str, str], ...]) -> bytes:
    """The bytes to type for `parts[0]`. Whether text is pasted depends on the part after it."""
    kind, text = parts[0]
    if kind == "key":
        application = session.emulator.screen.mode(_APPLICATION_CURSOR)
        return key_bytes(text, application_cursor=application)
    return gate.as_paste(text, _must_paste(session, text, parts[1:]))


def _must_paste(session: Session, text: str, rest: tuple[tuple[str, str], ...]) -> bool:
    """Whether to paste: an agent reads Enter as a new line after fast typing, not after a paste."""
    enters = bool(rest) and rest[0][0] == "key" and key_bytes(rest[0][1]) == b"\r"
    in_box = session.publish().view in ("empty", "draft", "working")
    return enters and in_box and text.isprintable() and session.typist.facts.pastes


def _refuse_if_waiting(session: Session) -> None:
    if session.publish().waiting:
        raise UserError(
            f"Session {session.spec.name} is waiting for a person, and this command is running "
            "inside an agent. Answer from a terminal of your own."
        )
