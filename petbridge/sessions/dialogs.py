"""Answering a request with keys, as a last resort, by reading its dialog from the session's screen.

A request's id stands for one appearance of one dialog. When the screen shows another, even one that
looks the same, the request gets a new id, so an answer that was meant for the first is refused.
"""

import os
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import NamedTuple

import trio
from msgspec.structs import replace

from ding.errors import UserError
from ding.session import screens
from ding.session.choosing import Dialog, choose, dialog_in
from ding.session.info import SessionInfo
from petbridge.connectors import registry
from petbridge.core.agents import State
from petbridge.core.requests import Content, Kind, Phase, Request, request_id
from petbridge.core.times import iso
from petbridge.core.witnesses import Shown, Witness
from petbridge.flow.context import Context
from petbridge.flow.requests import Through, Way
from petbridge.flow.signals import Signal
from petbridge.sessions.offers import Offer, offer_of
from petbridge.store.database import StorageError
from petbridge.witness.record import AgentRecord
from petbridge.witness.service import Witnesses
from petbridge.witness.waiting import Jobs, keep_running

# A dialog is offered only after this long, so that it is fully drawn and a channel has reported it.
SETTLE_SECONDS = 0.4
_PLAN_MENU = Shown(State.WAITING, "a plan's menu", Witness.MENU)


class _Read(NamedTuple):
    dialog: Dialog
    is_plan: bool = False
    # The plan's full text, from the transcript, since the screen shows only its end.
    plan: str = ""


class Dialogs:
    def __init__(
        self,
        context: Context,
        witnesses: Witnesses,
        prompt: Callable[..., Awaitable[object]],
        pausing: Callable[[str], AbstractAsyncContextManager[None]],
    ) -> None:
        """`prompt` queues a turn for an agent, given its key. It delivers a denial's reason.

        `pausing` keeps a prompt that was queued earlier from overtaking that reason.
        """
        self._pausing = pausing
        self._home, self._board, self._requests = context.home, context.board, context.requests
        self._roster, self._sessions, self._prompt = witnesses.roster, witnesses.sessions, prompt
        self._started = iso(self._roster.now())
        # The dialog on each agent's screen, by agent key.
        self._read: dict[str, _Read] = {}
        self._changed = Signal()

    async def run(self) -> None:
        async def follow(signal: Signal) -> None:
            async for _ in signal:
                self._changed.fire()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(follow, self._sessions.changed)
            nursery.start_soon(follow, self._board.changed)
            await keep_running(self._jobs, self._changed)

    def _jobs(self) -> Jobs:
        jobs: Jobs = {}
        for name, info in self._sessions.live.items():
            record = self._roster.records.get(f"session:{name}")
            if not (record and info.view == "dialog"):
                continue
            jobs[name, info.pid] = partial(self._watch, record.key, name)
            read = self._read.get(record.key)
            if read and (request := self._request_for_keys(record)):
                offer = partial(self._keep_offering, record.key, request.subject, read)
                jobs[name, read.dialog.identity, request.subject] = offer
        return jobs

    def _request_for_keys(self, record: AgentRecord) -> Request | None:
        """Returns the request on screen, or None if a channel or hook may answer any request."""
        listed = self._board.requests_of(record.key)
        for request in listed:
            # Ignore answers given by keys: those requests stay ANSWERED until the screen changes.
            is_answered = request.phase is Phase.ANSWERED and not request.dialog
            if (
                is_answered
                or request.by_channel
                or self._requests.has_way(request.id, Through.HOOK)
            ):
                return None
        return listed[0] if listed and record.case.state is State.WAITING else None

    async def _watch(self, key: str, name: str) -> None:
        """Keep `_read[key]` up to date for as long as the session shows a dialog."""
        previous = None
        try:
            while info := self._sessions.live.get(name):
                dialog, drawn = await trio.to_thread.run_sync(
                    self._look, name, abandon_on_cancel=True
                )
                identity, known = dialog and dialog.identity, self._read.get(key)
                if known and known.dialog.identity != identity:
                    self._forget(key)
                if dialog and drawn and identity == previous and key not in self._read:
                    await self._note(key, dialog)
                previous = identity if drawn else None
                await trio.sleep(SETTLE_SECONDS)
                if drawn and (key in self._read or not dialog):
                    await self._wait_for_screen_change(info)
        finally:
            self._forget(key)

    def _look(self, name: str) -> tuple[Dialog | None, bool]:
        try:
            screen = screens.look(self._home, name)
        except UserError:
            return None, False
        return dialog_in(screen), screen.drawn

    async def _wait_for_screen_change(self, before: SessionInfo) -> None:
        async for _ in self._sessions.changed:
            if self._sessions.live.get(before.name, before).lapses != before.lapses:
                return

    async def _note(self, key: str, dialog: Dialog) -> None:
        record, read = self._roster.records.get(key), _Read(dialog)
        connector = record and registry.find(record.source)
        if record and connector and dialog.menu.lines[-1:] == (connector.plan_menu,):
            history = connector.history(record.session_id, record.transcript)
            read = _Read(
                dialog, True, await trio.to_thread.run_sync(history.plan) if history else ""
            )
            self._roster.add_evidence(key, _PLAN_MENU, "terminal")
        self._read[key] = read
        self._changed.fire()

    def _forget(self, key: str) -> None:
        if self._read.pop(key, None):
            self._changed.fire()

    async def _keep_offering(self, key: str, subject: Request, read: _Read) -> None:
        async for _ in self._changed:
            await self._offer(key, subject, read)

    async def _offer(self, key: str, subject: Request, read: _Read) -> None:
        record = self._roster.records.get(key)
        old = record and next((r for r in record.requests if r.subject == subject), None)
        if not (record and old):
            return
        identity = read.dialog.identity
        # Trust the hook's kind only when one request is open, and it is not for another dialog.
        is_named = len(record.requests) == 1 and old.dialog in ("", identity)
        kind = Kind.PLAN if read.is_plan else (old.offered or old.kind) if is_named else Kind.MENU
        told = Content(read.plan) if read.is_plan else self._requests.content(old.id)
        offer = offer_of(read.dialog.menu, kind, told)
        new = replace(old, dialog=identity, offered=offer.kind)
        if old.dialog != identity and self._may_have_been_shown(old):
            new = replace(new, id=request_id(os.urandom(16)), time=iso(self._roster.now()))
        self._roster.amend(key, requests=tuple(new if r is old else r for r in record.requests))
        way = self._requests.attach(new.id, Through.KEYS, offer.content)
        try:
            if await way.wait() and await self._carry(record, identity, offer, way):
                await trio.sleep_forever()  # Stay answered until the screen changes.
        finally:
            self._requests.detach(way)

    def _may_have_been_shown(self, request: Request) -> bool:
        """Whether a person may have seen this request id for something other than this dialog."""
        is_older = request.time < self._started and bool(request.call)
        return bool(request.dialog) or is_older or self._requests.was_offered(request.id)

    async def _carry(self, record: AgentRecord, identity: str, offer: Offer, way: Way) -> bool:
        assert way.answer
        session, index = record.origin.session, offer.index_for(way.answer)
        with trio.CancelScope(shield=True):
            async with self._pausing(record.key):
                try:
                    await trio.to_thread.run_sync(choose, self._home, session, identity, index)
                except UserError as error:
                    cause = str(error).rstrip(".")
                    self._requests.refuse(way, cause[:1].lower() + cause[1:])
                    return False
                if way.answer.verdict == "deny" and way.answer.reason:
                    try:
                        await self._prompt(record.key, way.answer.reason, is_urgent=True)
                    except (UserError, StorageError) as error:
                        way.lost = f"it was denied, but the reason could not follow ({error})"
                way.done.set()
        return True
