"""Keys as a channel. The session host checks the gate and types in one step.

A notice is not sent through here: the session host claims and types it itself when offered
mail.
"""

import re
from collections.abc import Callable
from pathlib import Path

import trio

from ding.errors import UserError
from ding.mail.ledger import RECEIPT_SECONDS
from ding.session import control, wire
from ding.session.info import SessionInfo
from ding.terminal.profiles import PLAIN
from petbridge.connectors import registry
from petbridge.connectors.channel import (
    Ability,
    Channel,
    ChannelKind,
    Delivery,
    Outcome,
    Refused,
    Taken,
    Uncertain,
)
from petbridge.core.agents import KEYS, State
from petbridge.core.ids import time_of
from petbridge.flow.signals import Signal
from petbridge.turns import rules
from petbridge.witness.record import AgentRecord

# How long after a turn begins its prompt hook may take to supply the turn's id.
_TURN_ID_SECONDS = 5
# Some programs take the first Esc as a warning, or to leave insert mode.
_ESC_SECONDS = (3, 3)
_OWN_KEYS_SECONDS = 15
_ENDED = Refused("its session has ended")


class Typing(ChannelKind):
    name = KEYS
    can = frozenset({Ability.DELIVER, Ability.INTERRUPT})

    def __init__(self, source: str) -> None:
        self._connector = registry.find(source)
        self.leaves_commands = bool(self._connector and self._connector.esc_leaves_commands)

    def objection(self, delivery: Delivery) -> str:
        vendors = self._connector.paste_objection(delivery.text) if self._connector else ""
        takes_paths = bool(self._connector and self._connector.types_paths_as_text)
        return rules.typing_objection(delivery.text, takes_paths=takes_paths) or vendors


class Keys(Channel):
    """`look` returns the agent's current record and session. `changed` fires when they change."""

    def __init__(
        self,
        home: Path,
        look: Callable[[], tuple[AgentRecord, SessionInfo | None]],
        changed: Signal,
    ) -> None:
        self._home, self._look, self._changed = home, look, changed

    async def deliver(self, delivery: Delivery) -> Outcome:
        before, session = self._look()
        if session is None:
            return _ENDED
        text, connector = delivery.text, registry.find(before.source)
        for path in delivery.images:
            text = text.replace(path, connector.typed_image.format(path) if connector else path, 1)
        if refusal := await self._ask(session, wire.Prompt(delivery.id, text)):
            return refusal
        if not await self._until(RECEIPT_SECONDS - _TURN_ID_SECONDS - 1, self._took, delivery.id):
            return Uncertain(rules.NOT_TAKEN.cause)
        if self._look()[0].case.hooks:
            await self._until(_TURN_ID_SECONDS, lambda: _has_begun(before, self._look()[0]))
        turn = self._look()[0].case.turn.id
        return Taken("" if turn == before.case.turn.id else turn)

    async def recall(self, delivery_id: str) -> Outcome:
        if self._took(delivery_id):
            return Taken()
        _, session = self._look()
        # Ids sort by time, so this run of the program typed neither this prompt nor a later one.
        same_run = session and session.started < time_of(delivery_id)
        if same_run and session and session.prompt.id < delivery_id:
            return Refused("it was never typed")
        return Uncertain(rules.NOT_TAKEN.cause)

    async def interrupt(self) -> Outcome:
        connector = registry.find(self._look()[0].source)
        profile = await trio.to_thread.run_sync(connector.profile) if connector else None
        profile = profile or PLAIN
        key = ("text", profile.interrupt) if profile.interrupt else ("key", "escape")
        for seconds in (_OWN_KEYS_SECONDS,) if profile.interrupt else _ESC_SECONDS:
            record, session = self._look()
            if session is None:
                return _ENDED
            if session.waiting or record.case.state is State.WAITING:
                return Refused("a dialog is open, and Esc would answer it", "Answer it first.")
            if record.case.winner is None:
                return Refused("nothing shows that it is in a turn")
            if pattern := profile.draft_in_turn:
                screen = await trio.to_thread.run_sync(control.peek, self._home, session.name)
                if any(re.match(pattern, row) for row in screen.splitlines()):
                    return Refused("Esc could erase the draft in its input box", "Clear it first.")
            # `by_agent` makes the session host refuse if a dialog has come up meanwhile.
            escape = wire.Send((key,), by_agent=True)
            if refusal := await self._ask(session, escape):
                return refusal
            if await self._until(seconds, self._has_stopped):
                return Taken()
        return Uncertain("Esc was pressed, but it is still working")

    async def probe(self) -> Outcome:
        _, session = self._look()
        if session is None:
            return _ENDED
        if session.profile is None:
            return Refused(session.held or "")
        return await self._ask(session, wire.Describe(), wire.Info) or Taken()

    def _took(self, delivery_id: str) -> bool:
        _, session = self._look()
        prompt = session.prompt if session else None
        return bool(prompt and prompt.id == delivery_id and prompt.taken)

    def _has_stopped(self) -> bool:
        record, session = self._look()
        return record.case.state is not State.WORKING or not session

    async def _until(self, seconds: float, holds: Callable[..., bool], *arguments: str) -> bool:
        with trio.move_on_after(seconds):
            async for _ in self._changed:
                if holds(*arguments):
                    return True
        return False

    async def _ask(
        self, session: SessionInfo, request: wire.Message, reply: type[wire.Message] = wire.Done
    ) -> Refused | None:
        """Raises if the session host took the request and gave no answer."""

        def ask() -> Refused | None:
            try:
                host = control.Connection(self._home, session.name)
            except UserError as error:
                return Refused(str(error))
            with host:
                try:
                    host.ask(request, reply)
                except (control.NoAnswer, control.NotRunning):
                    raise
                except UserError as error:
                    return rules.not_now(str(error))
            return None

        return await trio.to_thread.run_sync(ask, abandon_on_cancel=True)


def _has_begun(before: AgentRecord, now: AgentRecord) -> bool:
    """Whether hooks have reported a new turn. Some vendors' hooks give a turn no id."""
    turn, hooks = now.case.turn, now.case.hooks
    if turn.id:
        return turn.id != before.case.turn.id
    return bool(hooks and hooks.order > before.case.order and turn.phase is not State.IDLE)
