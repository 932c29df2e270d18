"""How one agent can be reached at present: its live channels, and which have recently refused."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import trio

from ding.session.info import SessionInfo
from petbridge.connectors import registry
from petbridge.connectors.channel import Ability, Channel, ChannelKind, Delivery, Refused
from petbridge.core.agents import HOOK_REPLIES, KEYS, State
from petbridge.flow.backoff import Backoff
from petbridge.flow.signals import Signal
from petbridge.turns import rules
from petbridge.turns.channels import Channels, Live
from petbridge.turns.keys import Keys, Typing
from petbridge.turns.rules import Choice, Option
from petbridge.witness.record import AgentRecord

# How long to wait for the best channel to reconnect before using a worse one. It reconnects within
# this time after a restart of the hub or a change of conversation.
RETURN_SECONDS = 5.0
# A session that runs a companion server is sure to get that server's channel, unless it is broken.
# So this only limits the wait for a broken one.
COMPANION_SECONDS = 20.0
_NOTICE = Delivery("", "")
_CONNECTING = Refused("its channel is connecting", later=True)


class _Refusal(NamedTuple):
    refused: Refused
    until: float
    # The agent's turn id at the refusal. Once a different turn succeeds, the refusal is ignored.
    turn: str


class Reach:
    def __init__(self, home: Path, channels: Channels, record: AgentRecord) -> None:
        self.record = record
        self.session: SessionInfo | None = None
        # Fired after `update`, and by whoever else knows that something has changed.
        self.changed = Signal()
        self._channels = channels
        self._keys = Keys(home, lambda: (self.record, self.session), self.changed)
        # By (channel, is_prompt), so that a refused prompt does not hold up mail.
        self._refusals: dict[tuple[str, bool], _Refusal] = {}
        self._after_refusal, self._after_later = Backoff(1, 60), Backoff(0.25, 5)
        age = channels.now() - record.first
        patience = RETURN_SECONDS if record.has_own_channel else self._launch_seconds - max(age, 0)
        self._awaits_best_until = trio.current_time() + patience

    @property
    def _launch_seconds(self) -> float:
        return next((kind.launch_seconds for kind in self.kinds()), 0)

    def update(self, record: AgentRecord, session: SessionInfo | None) -> None:
        # On a busy machine, loading alone can use up the launch time, so allow that time again.
        if record.session_id and not self.record.session_id:
            loaded_by = trio.current_time() + ChannelKind.launch_seconds
            self._awaits_best_until = max(self._awaits_best_until, loaded_by)
        if session and session.has_companion and not self.session:
            left = record.first + COMPANION_SECONDS - self._channels.now()
            self._awaits_best_until = max(self._awaits_best_until, trio.current_time() + left)
        if record is not self.record or session is not self.session:
            self.record, self.session = record, session
            self.changed.fire()

    def catch_up(self, records: Mapping[str, AgentRecord]) -> bool:
        """Takes the agent's newest record. Returns False if the agent has exited.

        News of a turn can come before `update` does, and an agent that has just begun one would
        still look idle.
        """
        record = records.get(self.record.key)
        if record is None or record.case.exit or record.first != self.record.first:
            return False
        self.update(record, self.session)
        return True

    def kinds(self) -> list[ChannelKind]:
        """Returns every kind of channel that the agent could have, best first."""
        source = self.record.source
        own = [] if self.record.keys_only else self._channels.kinds(source)
        return [*own, Typing(source)] if self.record.origin.session else own

    def live(self, ability: Ability | None = None) -> list[Live]:
        found = self._channels.of(self.record)
        if self.session:
            found.append(Live(Typing(self.record.source), self._keys))
        return [live for live in found if ability is None or ability in live.kind.can]

    def channel(self, name: str) -> Channel | None:
        """Returns the live channel of this name, if it can deliver."""
        return next((each for kind, each in self.live(Ability.DELIVER) if kind.name == name), None)

    @property
    def fix(self) -> str:
        """Advice for the user on how to give the agent a channel."""
        return next((kind.fix for kind in self.kinds() if kind.fix), rules.USE_A_SESSION)

    def choose(self, delivery: Delivery = _NOTICE) -> Choice:
        choice = rules.choose(list(self._options(delivery)), self.fix)
        if choice.channel or delivery.is_prompt or not self._has_hook_replies():
            return choice
        return Choice(HOOK_REPLIES, rules.while_busy(self.record.case.state) or choice.held)

    def is_connecting(self) -> bool:
        return self.choose().held == _CONNECTING

    async def wait_while_connecting(self) -> None:
        while self.is_connecting():
            with trio.move_on_at(self._awaits_best_until):
                await self.changed.next().wait()

    def refused(self, channel: str, is_prompt: bool, refused: Refused) -> None:
        delay = (self._after_later if refused.later else self._after_refusal).next()
        self._refusals[channel, is_prompt] = _Refusal(
            refused, trio.current_time() + delay, self.record.case.turn.id
        )

    def took(self, channel: str, is_prompt: bool) -> None:
        self._refusals.pop((channel, is_prompt), None)
        self._after_later.reset()
        if not self._refusals:
            self._after_refusal.reset()

    def has_refused(self, channel: str, is_prompt: bool) -> bool:
        return (channel, is_prompt) in self._refusals

    def changes_at(self, since: float) -> float:
        """Returns when a choice made at `since` may next change just because time has passed."""
        times = (self._awaits_best_until, *(refusal.until for refusal in self._refusals.values()))
        return min((at for at in times if at > since), default=math.inf)

    def _options(self, delivery: Delivery) -> Iterator[Option]:
        live = [kind for kind, _ in self.live(Ability.DELIVER)]
        best = next((kind for kind in self.kinds() if kind.name != KEYS), None)
        if best and self._awaits(best in live) and not best.objection(delivery):
            yield Option(best.name, _CONNECTING)
        for kind in live:
            if objection := kind.objection(delivery):
                yield Option(kind.name, Refused(objection))
            else:
                refusal = self._standing_refusal(kind.name, delivery.is_prompt)
                yield Option(kind.name, refusal or self._gate(kind.name))

    def _awaits(self, is_live: bool) -> bool:
        now = trio.current_time()
        if is_live:
            self._awaits_best_until = math.inf
        elif self._awaits_best_until == math.inf:
            self._awaits_best_until = now + RETURN_SECONDS
        return not is_live and now < self._awaits_best_until

    def _standing_refusal(self, channel: str, is_prompt: bool) -> Refused | None:
        refusal, case = self._refusals.get((channel, is_prompt)), self.record.case
        if refusal is None or trio.current_time() >= refusal.until:
            return None
        has_moved_on = case.state is State.DONE and case.turn.id != refusal.turn
        return None if has_moved_on else refusal.refused

    def _gate(self, channel: str) -> Refused | None:
        if channel == KEYS and self.session:
            return rules.not_now(self.session.held)
        return rules.while_busy(self.record.case.state)

    def _has_hook_replies(self) -> bool:
        connector = registry.find(self.record.source)
        return bool(connector and connector.continue_reply("") and not self.record.origin.session)
