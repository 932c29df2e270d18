"""Sanitizing a far hub's reply to a forwarded call, and adding its host to the names in it."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
import trio

from petbridge.core.access import Refusal
from petbridge.peers.ssh.connection import FarReply
from petbridge.peers.ssh.names import address, near_key
from petbridge.peers.ssh.reports import harmless, read_reply

# A command that a far hub suggests, such as `petbridge resume api`.
_ADVICE = re.compile(
    r"(`petbridge (?:pty \w+|read|resume|stop|wait|prompt|diff|merge|discard"
    r"|land|undo|answer|jump) [\w.-]+)([` ])"
)


async def read_as(kind: Any, reply: FarReply, host: str) -> Any:
    """Decode and rewrite a reply as `kind`. Runs in a thread, since a reply may be large."""

    def read() -> Any:
        try:
            plain = harmless(msgspec.to_builtins(read_reply(reply, kind, host)))
        except Refusal as refusal:
            raise Refusal(refusal.status, refusal.error, _advise(refusal.message, host)) from None
        return msgspec.convert(_with_host(plain, host), kind)

    return await trio.to_thread.run_sync(read, abandon_on_cancel=True)


def _with_host(value: Any, host: str) -> Any:
    """Returns the reply with each agent's name and key in local form, such as `api@host`."""
    if isinstance(value, list):
        return [_with_host(item, host) for item in value]
    if not isinstance(value, dict):
        return value
    changes: dict[str, Callable[[Any], Any]] = {
        "name": partial(address, host=host),
        "session": partial(address, host=host),
        "key": partial(near_key, host),
        "message": partial(_advise, host=host),
        "outcome": partial(_advise, host=host),
        "command": lambda line: _advise(f"`{line}`", host)[1:-1] if isinstance(line, str) else line,
        "fix": partial(_advise, host=host),
        "notes": lambda notes: [_advise(note, host) for note in notes],
    }
    return {
        key: changes[key](inner) if key in changes and inner else _with_host(inner, host)
        for key, inner in value.items()
    }


def _advise(sentence: str, host: str) -> str:
    return _ADVICE.sub(rf"\1@{host}\2", sentence)
