"""`petbridge top`."""

import os
import select
import signal
import sys
import termios
import time
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from urllib.parse import quote

import click
from rich.console import Console, Group
from rich.live import Live

from ding.errors import UserError
from ding.mail.inbox import Inbox
from ding.mail.status import read_status, set_status
from ding.paths import state_home
from ding.session.folder import read_record
from ding.terminal.input import Input, InputReader
from ding.text import visible
from petbridge import client
from petbridge.cli import listing
from petbridge.cli.answering import answer
from petbridge.cli.output import Styled
from petbridge.cli.top_view import View
from petbridge.core.agents import REMOTE

# Seconds between redraws when nothing happens, and at least between two readings of the hub.
TICK = 1.0
BREATHER = 0.1
_STDIN = 0
_QUIT = (b"q", b"\x03", b"\x04")
_PASTE_ON, _PASTE_OFF = "\x1b[?2004h", "\x1b[?2004l"


class Leave(Exception):
    """Gives the terminal back: for good, or to attach it to a session."""

    def __init__(self, session: str | None = None) -> None:
        self.session = session


@click.command()
def command() -> None:
    """List the agents live, and answer their permission requests.

    \b
    up, down, k, j  choose an agent
    enter           attach to its session; Ctrl-\\ comes back
    a, A            acknowledge its notifications; everyone's
    b               set its inbox busy, or available again
    y, n            allow or deny the request that is shown; space pages through it
    q               quit
    """
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UserError("`top` needs a terminal. Use `petbridge ls`, or `approvals --watch`.")
    view = View()
    _read_hub(view)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    while session := _show(view):
        from petbridge.cli.pty import join

        with _remarking(view):
            if join(session).signal:
                return


def _show(view: View) -> str | None:
    """Until the person leaves. While they are attached elsewhere, `top` is no approver."""
    with _keyboard() as keys, Live(console=Console(), screen=True, auto_refresh=False) as live:
        try:
            while True:
                with suppress(client.HubDown):
                    _follow(view, live, keys)
                view.agents, view.approvals, view.unread = [], [], []
                view.remark = Styled("Lost the hub. Waiting for it to return; q quits.", "red")
                _step(view, live, keys)
                view.remark = None
        except Leave as leave:
            return leave.session


def _follow(view: View, live: Live, keys: InputReader) -> None:
    """The stream is only a bell: after it rings, the hub is read as `ls` reads it."""
    with client.request("GET", "/stream?approver=top") as stream:
        while True:
            _read_hub(view)
            rested = time.monotonic() + BREATHER
            while not _step(view, live, keys, stream.fileno()):
                pass
            time.sleep(max(0, rested - time.monotonic()))
            if not os.read(stream.fileno(), 2**20):
                return


def _read_hub(view: View) -> None:
    view.agents, view.unread = listing.read_hub()
    view.approvals = client.call("GET", "/approvals")["approvals"]


def _step(view: View, live: Live, keys: InputReader, *streams: int) -> bool:
    """Draw, then act on keys for up to a tick. True if a stream has something."""
    lines = view.draw(*live.console.size, time.time())
    for line in lines:
        line.no_wrap, line.overflow = True, "ellipsis"
    live.update(Group(*lines), refresh=True)
    ready = select.select([_STDIN, *streams], [], [], TICK)[0]
    if _STDIN in ready:
        if not (data := os.read(_STDIN, 4096)):
            raise Leave
        for kind, piece in keys.feed(data):
            for key in _keys_in(piece) if kind is Input.KEY else ():
                with _remarking(view):
                    _press(view, key)
    elif not ready:
        keys.flush()
    return any(stream in ready for stream in streams)


def _keys_in(piece: bytes) -> list[bytes]:
    """A "y" inside a run of text was not typed as an answer."""
    if len(piece) == 1 or piece in _ACTIONS:
        return [piece]
    text = b"" if piece.startswith((b"\x1b[", b"\x1bO")) else piece
    return [bytes([byte]) for byte in text if byte not in b"yn"]


def _press(view: View, key: bytes) -> None:
    if key in _QUIT:
        raise Leave
    said = _ACTIONS[key](view) if key in _ACTIONS and view.agent else None
    view.remark = Styled(said, "green") if said else None


def _attach(view: View) -> None:
    raise Leave(_session(view))


def _acknowledge(view: View) -> str:
    assert view.agent
    own = [n["id"] for n in view.unread if listing.owner_of(n) == view.agent["key"]]
    for id in own:
        client.call("POST", f"/notifications/{quote(id, safe='')}/ack")
    return f"Marked {len(own)} as read."


def _acknowledge_all(view: View) -> str:
    return f"Marked {client.call('POST', '/notifications/ack-all')['count']} as read."


def _toggle_busy(view: View) -> str:
    record = read_record(state_home(), _session(view))
    if record is None:
        raise UserError("Its session has gone.")
    inbox = Inbox(Path(record.spec.root), record.spec.inbox)
    word = "available" if read_status(inbox).holds_mail else "busy"
    set_status(inbox, word)
    return f"{inbox.agent} is {word}."


def _answer(verdict: str, view: View) -> str:
    id = view.read_approval(time.time())
    if id is None:
        raise UserError("Nothing was decided: no request is shown, or it has only just appeared.")
    view.chosen = None
    return answer(id, verdict, "top")


def _session(view: View) -> str:
    assert view.agent
    if not view.agent["session"] or view.agent["key"].startswith(REMOTE):
        raise UserError(f"{view.agent['name']} is not in a session on this machine.")
    return str(view.agent["session"])


_ACTIONS: dict[bytes, Callable[[View], str | None]] = {
    **dict.fromkeys((b"k", b"\x1b[A", b"\x1bOA"), lambda view: view.move(-1)),
    **dict.fromkeys((b"j", b"\x1b[B", b"\x1bOB"), lambda view: view.move(1)),
    **dict.fromkeys((b"\r", b"\n"), _attach),
    b" ": View.turn_page,
    b"a": _acknowledge,
    b"A": _acknowledge_all,
    b"b": _toggle_busy,
    b"y": partial(_answer, "allow"),
    b"n": partial(_answer, "deny"),
}


@contextmanager
def _remarking(view: View) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        view.remark = Styled(visible(str(error)), "red")


@contextmanager
def _keyboard() -> Iterator[InputReader]:
    """Keys come one by one, Ctrl-Z among them: a suspended `top` would hold requests unseen."""
    before = termios.tcgetattr(_STDIN)
    try:
        tty.setcbreak(_STDIN)
        mode = termios.tcgetattr(_STDIN)
        mode[tty.LFLAG] &= ~termios.ISIG
        termios.tcsetattr(_STDIN, termios.TCSANOW, mode)
        # Bracketed paste: a pasted "y" must not count as an answer.
        click.echo(_PASTE_ON, nl=False, color=True)
        yield InputReader()
    finally:
        with suppress(OSError, termios.error):
            click.echo(_PASTE_OFF, nl=False, color=True)
            termios.tcsetattr(_STDIN, termios.TCSADRAIN, before)
