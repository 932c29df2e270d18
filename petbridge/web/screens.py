"""Routes for an agent's live screen and its keys."""

import hashlib
from collections.abc import Callable
from functools import partial
from typing import Annotated

import trio
from msgspec import Meta, Struct

from ding.session import control, screens, wire
from ding.session.info import View
from ding.terminal.runs import Row
from petbridge.agents.directory import refused
from petbridge.agents.service import Agents
from petbridge.core.access import Refusal, Scope
from petbridge.core.requests import Phase
from petbridge.flow.context import Context
from petbridge.web.routes import Ok, Routes
from petbridge.witness.roster import Record


class StyledScreen(Ok):
    rows: tuple[Row, ...]
    cols: int
    cursor: tuple[int, int] | None
    view: View
    # To send with keys. Empty if none can be pressed, and then `note` says why.
    digest: str
    note: str = ""


class Keys(Struct):
    digest: Annotated[str, Meta(max_length=100)]
    # One line, typed before the keys.
    text: Annotated[str, Meta(max_length=10_000)] = ""
    # Named as for `pty send`, such as `down`, `return` or `ctrl+c`.
    keys: Annotated[list[str], Meta(max_length=100)] = []


def routes(context: Context, agents: Agents) -> Routes:
    routes = Routes()

    def in_session(name: str) -> Record:
        record = agents.directory.running(name)
        if not record.origin.session:
            raise refused(f"{record.name} is not in a session, so petbridge cannot see its screen.")
        return record

    def asked_of(record: Record) -> str:
        """Part of the digest, since a channel can answer a dialog with no key typed."""
        requests = context.board.requests_of(record.key)
        ids = " ".join(request.id for request in requests if request.phase is not Phase.ANSWERED)
        return hashlib.sha256(ids.encode()).hexdigest()[:8]

    def shown(record: Record, seen: wire.Snapshot, asked: str) -> StyledScreen:
        picture = (seen.rows, seen.cols, seen.cursor, seen.view)
        if seen.digest:
            return StyledScreen(*picture, f"{seen.digest}-{asked}")
        return StyledScreen(*picture, "", str(screens.OldSessionHost(record.origin.session)))

    @routes.get("/agents/<name>/screen", Scope.OPERATOR)
    async def screen(name: str) -> StyledScreen:
        """An agent's screen as rows of styled text, with the digest that keys must carry."""
        record = in_session(name)
        asked = asked_of(record)
        seen = await _ask(partial(screens.look, context.home, record.origin.session))
        return shown(record, seen, asked)

    @routes.post("/agents/<name>/keys", Scope.OPERATOR)
    async def keys(name: str, body: Keys) -> StyledScreen:
        """Type on the screen that has this digest, and on no other. Gives the screen after it."""
        record = in_session(name)
        parts = [("text", body.text)] * bool(body.text) + [("key", key) for key in body.keys]
        if not parts:
            raise Refusal(400, "bad_request", "Give `text`, `keys` or both.")
        digest, _, asked = body.digest.partition("-")
        # With no digest the session host refuses, and says whether it is too old to take any.
        digest = digest if asked == asked_of(record) else ""
        seen = await _ask(
            partial(screens.press, context.home, record.origin.session, digest, parts)
        )
        return shown(record, seen, asked_of(record))

    return routes


async def _ask(session_host: Callable[[], wire.Snapshot]) -> wire.Snapshot:
    try:
        return await trio.to_thread.run_sync(session_host, abandon_on_cancel=True)
    except control.ScreenChanged as error:
        raise Refusal(409, "screen_changed", str(error)) from None
    except (screens.OldSessionHost, control.NotRunning) as error:
        raise refused(str(error)) from None
    except control.NoAnswer as error:
        raise Refusal(504, "no_answer", str(error)) from None
