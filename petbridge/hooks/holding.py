"""Holding a permission hook, so that a person can answer it from somewhere else.

A hook that leaves the agent's dialog visible is always held. Any other is held only while an
approver is present. A hook that hides the dialog is held only if keys could not answer that dialog
instead.

This module never allows or denies. When a hold expires, its hook returns with no decision.
"""

import math
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import trio

from ding.session.link import SessionLink
from petbridge.connectors.connector import PERMISSION_TIMEOUT, Connector
from petbridge.connectors.payload import Payload
from petbridge.core.hooks import Hook
from petbridge.core.requests import Content, Request
from petbridge.core.witnesses import Answered, Held
from petbridge.flow.requests import Requests, Through, Way
from petbridge.flow.signals import Signal
from petbridge.settings.hub import Approvals
from petbridge.witness.processes import Process
from petbridge.witness.record import AgentRecord
from petbridge.witness.service import Witnesses
from petbridge.witness.waiting import Jobs, exit_of, keep_running

# The hook must return "no decision" before the agent's own timeout would kill it.
LONGEST_HOLD = PERMISSION_TIMEOUT - 60
# A hook that was told to hold asks again within milliseconds, or has died.
RETURN_SECONDS = 10
BANNER = "petbridge: waiting for an approver. Press any key to answer here."


class Asking(NamedTuple):
    """What a permission or question hook asks, and whether its dialog shows while it is held."""

    content: Content
    # A question's or plan's input, which its answer must repeat.
    question: Payload | None
    # The agent's own dialog is known to be visible while the hook is held.
    shows: bool


@dataclass(eq=False)
class Hold:
    """A held hook, which can carry the answer to its request."""

    way: Way
    key: str
    subject: Request
    connector: Connector
    asking: Asking
    # The agent's own dialog waits for the hook to return.
    hides: bool
    # The session in which a key press ends the hold, if any.
    session: str
    hook: Process | None
    seconds: float
    # The hook has come back with its ticket, and is waiting for the answer.
    waiting: bool = False

    def reply(self) -> dict[str, Any] | None:
        answer, question = self.way.answer, self.asking.question
        if answer and question is not None:
            return self.connector.reply_to(question, answer)
        return self.connector.decision(answer.verdict, answer.reason) if answer else None


class Holding:
    def __init__(
        self,
        settings: Approvals,
        requests: Requests,
        witnesses: Witnesses,
        link_of: Callable[[str], SessionLink | None],
    ) -> None:
        self._settings, self._requests, self._link_of = settings, requests, link_of
        self._roster, self._sessions = witnesses.roster, witnesses.sessions
        # By ticket, which only the held hook knows.
        self._holds: dict[str, Hold] = {}
        self._changed = Signal()

    def is_wanted(self) -> bool:
        return bool(self._requests.approvers)

    def offer(
        self,
        record: AgentRecord,
        connector: Connector,
        hook: Hook,
        asking: Asking,
        process: Process | None,
    ) -> str | None:
        """Attaches the hook to its request if it should be held. Returns its ticket, or None."""
        settings, subject = self._settings, Request.of(hook)
        hides = connector.hides_dialog(hook)
        allowed = settings.agents is None or {record.name, record.source} & set(settings.agents)
        request = next((asked for asked in record.requests if asked.subject == subject), None)
        # One command with other arguments is the same request to the witnesses, but an answer to
        # the first must never allow the second.
        if not request or request.dialog or not self._requests.note(request.id, asking.content):
            return None
        is_wanted = asking.shows or (asking.question is None and self.is_wanted())
        if not (allowed and is_wanted) or (
            hides and (not settings.hold or self._takes_keys(record))
        ):
            return None
        way = self._requests.attach(request.id, Through.HOOK, asking.content)
        if way.closed.is_set():
            return None
        session = record.origin.session if hides and self._link_of(record.origin.session) else ""
        seconds = min(settings.hold if hides and not session else math.inf, LONGEST_HOLD)
        ticket = secrets.token_hex(8)
        hold = Hold(way, record.key, subject, connector, asking, hides, session, process, seconds)
        self._holds[ticket] = hold
        self._tell_held(hold)
        return ticket

    @contextmanager
    def waiting(self, ticket: str) -> Iterator[Hold | None]:
        """The hook waits for the length of this block, and its hold ends with it."""
        hold = self._holds.get(ticket)
        if hold is None or hold.waiting:
            yield None
            return
        hold.waiting = True
        self._changed.fire()
        try:
            yield hold
        finally:
            self._close(ticket)

    def release_unwanted(self) -> None:
        """With no approver present, every hook that may hide a dialog returns to its agent."""
        for hold in self._holds.values():
            if not (hold.asking.shows or self.is_wanted()):
                self._release(hold)

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(keep_running, self._jobs, self._changed)
            async for _ in self._requests.approvers_changed:
                self.release_unwanted()

    def _takes_keys(self, record: AgentRecord) -> bool:
        """Whether the agent's session can read its dialog, so that keys can answer it."""
        info = self._sessions.live.get(record.origin.session)
        return bool(info and info.profile == record.source)

    def _jobs(self) -> Jobs:
        jobs: Jobs = {}
        for ticket, hold in self._holds.items():
            jobs[ticket, hold.waiting] = partial(self._limit, ticket, hold)
            if link := self._link_of(hold.session):
                jobs["banner", link] = partial(_show_banner, link)
                jobs["key", ticket] = partial(self._release_at_key, hold)
        return jobs

    async def _limit(self, ticket: str, hold: Hold) -> None:
        with trio.move_on_after(hold.seconds if hold.waiting else RETURN_SECONDS):
            if hold.hook is None:
                await trio.sleep_forever()
            # Watch the process: a signal kills only the script, and leaves its curl connected.
            await exit_of(hold.hook)
        self._close(ticket)

    async def _release_at_key(self, hold: Hold) -> None:
        keys = self._sessions.banner_keys[hold.session]
        async for _ in self._sessions.banner_key_typed:
            if self._sessions.banner_keys[hold.session] != keys:
                self._release(hold)

    def _release(self, hold: Hold) -> None:
        if not hold.way.closed.is_set():
            self._requests.detach(hold.way)

    def _close(self, ticket: str) -> None:
        if hold := self._holds.pop(ticket, None):
            record = self._roster.records.get(hold.key)
            if record and hold.way.answer and hold.waiting:
                # Found by its id, since a channel that took the request over changed its subject.
                for request in record.requests:
                    if request.id == hold.way.id:
                        self._roster.add_evidence(hold.key, Answered(request.subject), "approval")
            self._requests.detach(hold.way)
            self._tell_held(hold)

    def _tell_held(self, hold: Hold) -> None:
        self._changed.fire()
        self._roster.changed.fire()  # The screen's idle timer is off while a hook is held.
        if hold.hides:
            hiding = (h.subject for h in self._holds.values() if h.key == hold.key and h.hides)
            self._roster.add_evidence(hold.key, Held(tuple(hiding)), "approval")


async def _show_banner(link: SessionLink) -> None:
    try:
        await link.banner(BANNER)
        await trio.sleep_forever()
    finally:
        with trio.move_on_after(0.2, shield=True):
            await link.banner(None)
