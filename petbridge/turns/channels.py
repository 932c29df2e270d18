"""The vendors' live channels: dialling them, and the hub interface that each one is given."""

import logging
from collections.abc import Awaitable, Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import trio
from msgspec.structs import replace

from petbridge.connectors import registry
from petbridge.connectors.channel import (
    Ability,
    CallsIn,
    Channel,
    ChannelKind,
    Conversation,
    Outcome,
    Refused,
    Taken,
    Uncertain,
)
from petbridge.connectors.connector import Connector
from petbridge.connectors.payload import Payload, digest
from petbridge.core.access import Refusal
from petbridge.core.agents import State
from petbridge.core.hooks import Hook, Step
from petbridge.core.requests import CHANNEL_CALL, Content, Phase, Request
from petbridge.flow.backoff import Backoff
from petbridge.flow.context import Context
from petbridge.flow.requests import Through, Way
from petbridge.flow.signals import Signal
from petbridge.witness.channels import ChannelWitness
from petbridge.witness.processes import Process
from petbridge.witness.record import AgentRecord
from petbridge.witness.waiting import Jobs, exit_of

# How long a channel may take over one call.
CALL_SECONDS = 30
# How long a channel has to report again a request that it opened, as after a restart of the hub.
REPEAT_SECONDS = 5
_GONE = Refused("its channel has gone")

log = logging.getLogger("petbridge")


async def attempt(
    call: Callable[..., Awaitable[Outcome]], *arguments: Any, seconds: float = CALL_SECONDS
) -> Outcome:
    """Calls a channel. A timeout or an exception becomes an Uncertain outcome."""
    with trio.move_on_after(seconds):
        try:
            return await call(*arguments)
        except Exception as error:
            # Report only the type, because the message may quote a prompt.
            return Uncertain(f"the channel failed with {type(error).__name__}")
    return Uncertain(f"the channel did not answer within {seconds} s")


class Live(NamedTuple):
    kind: ChannelKind
    channel: Channel


class Channels:
    def __init__(self, context: Context, witness: ChannelWitness) -> None:
        self.now, self._board, self._witness = witness.now, context.board, witness
        # Fired when a channel comes, goes or reports, and when a request opens.
        self.changed = Signal()
        # By vendor, the best first.
        self._handles = {
            connector.name: [
                Handle(context, witness, connector, kind, self.changed)
                for kind in connector.channels()
            ]
            for connector in registry.every()
        }

    def kinds(self, source: str) -> list[ChannelKind]:
        return [handle.kind for handle in self._handles.get(source, ())]

    def of(self, record: AgentRecord) -> list[Live]:
        """The agent's live channels, best first."""
        return [
            Live(handle.kind, channel)
            for handle in self._handles.get(record.source, ())
            if (channel := handle.channel_to(record.session_id))
        ]

    def calling_in(self, source: str, name: str) -> "Handle":
        for handle in self._handles.get(source, ()):
            if handle.kind.name == name and isinstance(handle.kind, CallsIn):
                return handle
        raise Refusal(404, "not_found", "No connector has a channel of that name that calls in.")

    def jobs(self) -> Jobs:
        handles = (handle for vendor in self._handles.values() for handle in vendor)
        jobs = {key: job for handle in handles for key, job in handle.jobs().items()}
        for request in self._board.requests.values():
            if request.by_channel and not (request.answerable or request.phase is Phase.ANSWERED):
                jobs["unclaimed", request.id] = partial(self._forget, request)
        return jobs

    async def _forget(self, request: Request) -> None:
        """Drops a request that was answered while no hub listened, or whose channel is lost."""
        await trio.sleep(REPEAT_SECONDS)
        self._witness.forget(request)


class _Asked(NamedTuple):
    conversation: str
    way: Way


def _call_of(request_id: str) -> str:
    """Derives `Request.call` from the vendor's id, so that identical calls stay distinct."""
    return CHANNEL_CALL + digest(request_id)


class Handle:
    """The `Hub` that one kind of channel sees."""

    def __init__(
        self,
        context: Context,
        witness: ChannelWitness,
        connector: Connector,
        kind: ChannelKind,
        changed: Signal,
    ) -> None:
        self.home, self.kind = context.home, kind
        self._board, self._requests = context.board, context.requests
        self._witness, self._connector, self._changed = witness, connector, changed
        self._source = connector.name
        # By conversation, the newest last. Two overlap while a caller reloads.
        self._bound: dict[str, list[Channel]] = {}
        # The conversations for which this channel has reported a state.
        self._reported: set[str] = set()
        # By the vendor's id of the request.
        self._asked: dict[str, _Asked] = {}

    def channel_to(self, conversation_id: str) -> Channel | None:
        bound = self._bound.get(conversation_id)
        return bound[-1] if bound and self._witness.allows(self._source, conversation_id) else None

    @contextmanager
    def connected(self, conversation: Conversation, channel: Channel) -> Iterator[None]:
        self._witness.enter(self._source, conversation)
        with self.bound(conversation.id, channel):
            yield

    @contextmanager
    def bound(self, conversation_id: str, channel: Channel) -> Iterator[None]:
        """As `connected`, but it lists no agent."""
        if conversation_id:
            self._bound.setdefault(conversation_id, []).append(channel)
            self._witness.count_answerers(conversation_id, self._answerers)
        self._changed.fire()
        try:
            yield
        finally:
            if conversation_id:
                self._unbind(conversation_id, channel)

    def heard(self, hook: Hook, at: float = 0) -> None:
        if self.kind.tells_tools and hook.step in (Step.TOOL, Step.TOOL_END):
            self._witness.heard_tool(hook)
        else:
            self._witness.heard(hook, at)

    def carry(self, event: str, payload: Payload) -> None:
        """Takes a hook's payload that the channel delivers in place of the hook itself."""
        if hook := self._connector.reduce(payload, event):
            # In an unmarked conversation, the prompt's own hook is not skipped.
            is_unmarked = self.kind.tells_tools and hook.session_id not in self._witness.tool_marks
            if not (hook.step is Step.PROMPT and is_unmarked):
                self.heard(hook)

    def carry_request(self, request_id: str, event: str, payload: Payload) -> None:
        if hook := self._connector.reduce(payload, event):
            self.open_request(request_id, hook, self._connector.content(payload))

    def report(self, conversation_id: str, state: State, evidence: str) -> None:
        if conversation_id in self._bound:
            self._reported.add(conversation_id)
            self._witness.report(self._source, conversation_id, state, evidence)
            if self.kind.tells_tools:
                self._witness.expect_tools(self._source, conversation_id)
            self._changed.fire()

    def left(self, conversation_id: str) -> None:
        self._witness.left(self._source, conversation_id)

    async def exit_of(self, pid: int) -> None:
        if process := Process.of(pid):
            await exit_of(process)

    def open_request(self, request_id: str, asking: Hook, content: Content) -> None:
        known = self._asked.get(request_id)
        if known and (known.way.answer or not known.way.closed.is_set()):
            return
        hooks_subject = Request.of(asking)
        asking = replace(asking, request=_call_of(request_id))
        subject = Request.of(asking)
        self._take_over(asking.session_id, hooks_subject, subject, content)
        record = self._witness.heard(asking)
        for request in self._board.requests_of(record.key) if record else ():
            if request.subject == subject:
                way = self._requests.attach(request.id, Through.CHANNEL, content)
                self._asked[request_id] = _Asked(asking.session_id, way)
                self._changed.fire()

    def close_request(self, request_id: str) -> None:
        self._witness.closed(self._source, _call_of(request_id))
        self._detach(request_id)

    def jobs(self) -> Jobs:
        name = (self._source, self.kind.name)
        jobs: Jobs = {
            (name, asked.way): partial(self._carry_answer, request_id, asked)
            for request_id, asked in self._asked.items()
        }
        if not isinstance(self.kind, CallsIn):
            listed = self._witness.conversations(self._source)
            for address in self.kind.addresses(self.home, listed):
                jobs[name, address] = partial(self._keep_dialling, address)
        return jobs

    async def _keep_dialling(self, address: Hashable) -> None:
        backoff, last_fault = Backoff(0.25, 60), ""
        while True:
            began = trio.current_time()
            try:
                await self.kind.dial(address, self)
            except Exception as error:
                if repr(error) != last_fault:
                    last_fault = repr(error)
                    log.warning("The %s of %s failed: %r", self.kind.name, self._source, error)
            await trio.sleep(backoff.next(ran_for=trio.current_time() - began))

    async def _carry_answer(self, request_id: str, asked: _Asked) -> None:
        if (answer := await asked.way.wait()) is None:
            return
        channel = self.channel_to(asked.conversation)
        outcome = await attempt(channel.answer, request_id, answer) if channel else _GONE
        if isinstance(outcome, Taken):
            self._witness.closed(self._source, _call_of(request_id))
        elif isinstance(outcome, Refused):
            self._requests.refuse(asked.way, outcome.cause)
        else:
            asked.way.lost = f"it may not have arrived, since {outcome.cause}"
        self._release(request_id)

    @property
    def _answerers(self) -> int:
        return int(Ability.ANSWER in self.kind.can)

    def _take_over(self, conversation: str, old: Request, new: Request, content: Content) -> None:
        """Keeps the id of a request that its hook opened before this channel connected.

        A person may be about to answer by that id, so it is kept only for the very text that they
        were shown. A request that keys can answer belongs to one dialog, and is never taken over.
        """
        roster = self._witness.roster
        record = roster.in_conversation(self._source, conversation)
        if record is None or new in record.case.turn.requests:
            return
        for request in self._board.requests_of(record.key):
            is_same = request.subject == old and self._requests.content(request.id) == content
            if is_same and not request.dialog and request.phase is not Phase.ANSWERED:
                roster.save(record.with_subject(old, new), "")

    def _detach(self, request_id: str) -> None:
        """Detaches a request, unless its answer is being sent: that waits for the outcome."""
        if (asked := self._asked.get(request_id)) and not asked.way.answer:
            self._release(request_id)

    def _release(self, request_id: str) -> None:
        self._requests.detach(self._asked.pop(request_id).way)
        self._changed.fire()

    def _unbind(self, conversation_id: str, channel: Channel) -> None:
        self._bound[conversation_id].remove(channel)
        self._witness.count_answerers(conversation_id, -self._answerers)
        self._changed.fire()
        if self._bound[conversation_id]:
            return
        del self._bound[conversation_id]
        if self.kind.tells_tools:
            self._witness.tool_marks.discard(conversation_id)
        for request_id, asked in list(self._asked.items()):
            if asked.conversation == conversation_id:
                self._detach(request_id)
        if conversation_id in self._reported:
            self._reported.remove(conversation_id)
            self._witness.report(self._source, conversation_id, None, "")
