"""Channels that call in: code inside an agent that long-polls the hub. See docs/channels.md."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, Literal

import trio
from msgspec import Meta, Struct

from petbridge.connectors.channel import Channel, Delivery, Outcome, Refused, Taken, Uncertain
from petbridge.core.access import Refusal
from petbridge.core.agents import State
from petbridge.core.ids import time_of
from petbridge.core.requests import Answer
from petbridge.flow.signals import Signal
from petbridge.turns.channels import Channels, Handle, attempt

POLL_SECONDS = 25
# A caller polls again at once, so one that has not polled for this long is gone.
GAP_SECONDS = 5
MAX_CALLERS = 500
MAX_EARLY_REQUESTS = 32

Short = Annotated[str, Meta(max_length=200)]
Words = Annotated[str, Meta(max_length=500)]


class Result(Struct, tag="result"):
    id: int
    outcome: Literal["taken", "refused", "uncertain"]
    turn: Short = ""
    cause: Words = ""
    fix: Words = ""
    later: bool = False

    def as_outcome(self) -> Outcome:
        if self.outcome == "refused":
            return Refused(self.cause, self.fix, self.later)
        return Taken(self.turn) if self.outcome == "taken" else Uncertain(self.cause)


class StateNews(Struct, tag="state"):
    state: Literal["idle", "working", "waiting", "error"]
    evidence: Short = ""


class HookNews(Struct, tag="hook"):
    payload: dict[str, Any]
    event: Short = ""


class RequestNews(Struct, tag="request"):
    """The agent waits for a person. `payload` is that of the `event` hook, content included."""

    id: Short
    event: Short
    payload: dict[str, Any]


class ClosedNews(Struct, tag="closed"):
    id: Short


News = Result | StateNews | HookNews | RequestNews | ClosedNews


class Caller(Struct):
    source: Short
    channel: Short
    # An id that the caller generates when it loads, and the load time in Unix milliseconds.
    instance: Short
    since: float = math.inf
    # Empty while the caller has no conversation open.
    conversation: Short = ""
    news: Annotated[list[News], Meta(max_length=100)] = []


class Command(Struct, rename="camel", omit_defaults=True):
    id: int
    do: Literal["probe", "deliver", "recall", "interrupt", "answer"]
    delivery: str = ""
    text: str = ""
    is_prompt: bool = False
    request: str = ""
    answer: Answer | None = None


class Callers:
    def __init__(self, channels: Channels) -> None:
        self._channels = channels
        self._lines: dict[str, _Line] = {}
        self._send_new, self._new = trio.open_memory_channel[_Line](MAX_CALLERS)
        # Ids start from the clock, so that a late result for an earlier hub's command matches none.
        self._last_command = int(channels.now() * 1000)

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            async for line in self._new:
                nursery.start_soon(self._keep, line)

    async def poll(self, caller: Caller) -> list[Command]:
        """The next commands, or none after POLL_SECONDS."""
        line = self.tell(caller)
        with line.polling(), trio.move_on_after(POLL_SECONDS):
            async for _ in line.changed:
                if line.unsent or line.ended:
                    commands, line.unsent = line.unsent, []
                    return commands
        return []

    def tell(self, caller: Caller) -> "_Line":
        line = self._lines.get(caller.instance)
        if line:
            line.take_results(caller.news)
        if line is None or line.ended or line.conversation != caller.conversation:
            line = self._open(caller, line)
        line.take_reports(caller.news)
        return line

    def next_command(self) -> int:
        self._last_command += 1
        return self._last_command

    def _open(self, caller: Caller, old: "_Line | None") -> "_Line":
        handle = self._channels.calling_in(caller.source, caller.channel)
        if len(self._lines) >= MAX_CALLERS:
            raise Refusal(503, "too_many", f"The hub has {MAX_CALLERS} callers already.")
        if old:
            old.end()
        line = self._lines[caller.instance] = _Line(self, handle, caller)
        self._send_new.send_nowait(line)
        return line

    async def _keep(self, line: "_Line") -> None:
        try:
            with line.lifetime:
                if isinstance(await attempt(line.probe), Taken):
                    with line.handle.bound(line.conversation, line):
                        line.begin_reporting()
                        await trio.sleep_forever()
        finally:
            line.end()
            if self._lines.get(line.instance) is line:
                del self._lines[line.instance]


class _Line(Channel):
    """One caller, for as long as it polls and stays in one conversation."""

    def __init__(self, callers: Callers, handle: Handle, caller: Caller) -> None:
        self.handle, self.instance, self.conversation = handle, caller.instance, caller.conversation
        self.lifetime = trio.CancelScope(deadline=trio.current_time() + GAP_SECONDS)
        self.ended = False
        self.changed = Signal()
        self.unsent: list[Command] = []
        self._callers = callers
        self._since = caller.since / 1000
        self._polls = 0
        self._state: StateNews | None = None
        # Requests reported during the handshake, when they cannot be answered yet. None afterwards.
        self._early: dict[str, RequestNews] | None = {}
        self._results: dict[int, Outcome | None] = {}

    async def deliver(self, delivery: Delivery) -> Outcome:
        given = {"delivery": delivery.id, "text": delivery.text, "is_prompt": delivery.is_prompt}
        return await self._ask("deliver", **given) or Refused("it no longer calls in")

    async def recall(self, delivery_id: str) -> Outcome:
        if time_of(delivery_id) < self._since:
            return Uncertain("its channel was reloaded after the delivery")
        return await self._ask("recall", delivery=delivery_id) or Uncertain("it no longer calls in")

    async def interrupt(self) -> Outcome:
        return await self._ask("interrupt") or Refused("it no longer calls in")

    async def answer(self, request_id: str, answer: Answer) -> Outcome:
        given = {"request": request_id, "answer": answer}
        return await self._ask("answer", **given) or Refused("it no longer calls in")

    async def probe(self) -> Outcome:
        return await self._ask("probe") or Refused("it no longer calls in")

    @contextmanager
    def polling(self) -> Iterator[None]:
        self._polls += 1
        self.lifetime.deadline = math.inf
        try:
            yield
        finally:
            self._polls -= 1
            if not self._polls:
                self.lifetime.deadline = trio.current_time() + GAP_SECONDS

    def end(self) -> None:
        self.ended = True
        self.lifetime.cancel()
        self.changed.fire()

    def take_results(self, news: Sequence[News]) -> None:
        for item in news:
            if isinstance(item, Result) and item.id in self._results:
                self._results[item.id] = item.as_outcome()
                self.changed.fire()

    def take_reports(self, news: Sequence[News]) -> None:
        for item in news:
            if isinstance(item, StateNews):
                self._state = item
                self._report_state()
            elif isinstance(item, HookNews):
                self.handle.carry(item.event, {"session_id": self.conversation} | item.payload)
            elif isinstance(item, RequestNews) and self._early is not None:
                if len(self._early) < MAX_EARLY_REQUESTS:
                    self._early[item.id] = item
            elif isinstance(item, RequestNews):
                self.handle.carry_request(item.id, item.event, item.payload)
            elif isinstance(item, ClosedNews):
                (self._early or {}).pop(item.id, None)
                self.handle.close_request(item.id)

    def begin_reporting(self) -> None:
        early, self._early = self._early or {}, None
        self.take_reports(list(early.values()))
        self._report_state()

    def _report_state(self) -> None:
        if self._state:
            self.handle.report(self.conversation, State(self._state.state), self._state.evidence)

    async def _ask(self, do: Any, **given: Any) -> Outcome | None:
        """Sends a command and waits for its outcome. None if the caller never fetched it."""
        command = Command(self._callers.next_command(), do, **given)
        self._results[command.id] = None
        self.unsent.append(command)
        self.changed.fire()
        try:
            async for _ in self.changed:
                if self._results[command.id] or self.ended:
                    break
            if command in self.unsent:
                return None
            return self._results[command.id] or Uncertain(
                "it stopped calling in before it answered"
            )
        finally:
            del self._results[command.id]
            self.unsent = [other for other in self.unsent if other is not command]
