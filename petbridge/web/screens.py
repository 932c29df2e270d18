"""Routes for an agent's live screen and its keys."""

import hashlib
from collections.abc import Callable
from functools import partial
from typing import Annotated

import trio
from msgspec import Meta, Struct

from ding.session import control, screens, wire
from ding.terminal.facts import View
from ding.terminal.runs import Row
from petbridge.agents.service import Agents
from petbridge.core.access import Refusal, Scope, refused
from petbridge.core.requests import Phase
from petbridge.flow.context import Context
from petbridge.web.routes import Ok, Routes
from petbridge.witness.record import AgentRecord


class StyledScreen(Ok):
    rows: tuple[Row, ...]
    cols: int
    cursor: tuple[int, int] | None
    view: View
    # Identifies this screen. `POST /agents/<name>/keys` must send it back.
    digest: str


class Keys(Struct):
    digest: Annotated[str, Meta(max_length=100)]
    # One line, typed before the keys.
    text: Annotated[str, Meta(max_length=10_000)] = ""
    # Named as for `pty send`, such as `down`, `return` or `ctrl+c`.
    keys: Annotated[list[str], Meta(max_length=100)] = []


def routes(context: Context, agents: Agents) -> Routes:
    routes = Routes()

    def in_session(name: str) -> AgentRecord:
        record = agents.directory.running(name)
        if not record.origin.session:
            raise refused(f"{record.name} is not in a session, so petbridge cannot see its screen.")
        return record

    def asked_of(record: AgentRecord) -> str:
        """Hash the open requests into the digest: a channel can answer a dialog without keys."""
        requests = context.board.requests_of(record.key)
        ids = " ".join(request.id for request in requests if request.phase is not Phase.ANSWERED)
        return hashlib.sha256(ids.encode()).hexdigest()[:8]

    def shown(seen: wire.Snapshot, asked: str) -> StyledScreen:
        return StyledScreen(seen.rows, seen.cols, seen.cursor, seen.view, f"{seen.digest}-{asked}")

    @routes.get("/agents/<name>/screen", Scope.OPERATOR)
    async def screen(name: str) -> StyledScreen:
        """An agent's screen as rows of styled text, with the digest that keys must carry."""
        record = in_session(name)
        asked = asked_of(record)
        seen = await _ask(partial(screens.look, context.home, record.origin.session))
        return shown(seen, asked)

    @routes.post("/agents/<name>/keys", Scope.OPERATOR)
    async def keys(name: str, body: Keys) -> StyledScreen:
        """Type keys, only if the screen still has this digest. Returns the screen afterwards."""
        record = in_session(name)
        parts = [("text", body.text)] * bool(body.text) + [("key", key) for key in body.keys]
        if not parts:
            raise Refusal(400, "bad_request", "Give `text`, `keys` or both.")
        digest, _, asked = body.digest.partition("-")
        # If the open requests have changed, send no digest, so that the session host refuses.
        digest = digest if asked == asked_of(record) else ""
        seen = await _ask(
            partial(screens.press, context.home, record.origin.session, digest, parts)
        )
        return shown(seen, asked_of(record))

    return routes


async def _ask(session_host: Callable[[], wire.Snapshot]) -> wire.Snapshot:
    try:
        return await trio.to_thread.run_sync(session_host, abandon_on_cancel=True)
    except control.ScreenChanged as error:
        raise Refusal(409, "screen_changed", str(error)) from None
    except control.NotRunning as error:
        raise refused(str(error)) from None
    except control.NoAnswer as error:
        raise Refusal(504, "no_answer", str(error)) from None
