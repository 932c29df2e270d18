"""Delivery as one service of the hub: a deliverer for each agent, prompts and interrupts."""

import re
from functools import partial
from pathlib import Path

import trio
from msgspec import Struct
from msgspec.structs import replace

from ding.errors import UserError
from ding.mail.inbox import Inbox, default_root
from ding.mail.status import show_gone
from ding.mail.watching import InboxWatcher
from petbridge.connectors.channel import Ability, Delivery, Outcome, Refused, Taken
from petbridge.core.ids import new_id
from petbridge.core.witnesses import BUSY
from petbridge.delivery import rules
from petbridge.delivery.calling import Callers
from petbridge.delivery.channels import Channels, attempt
from petbridge.delivery.deliverer import Deliverer
from petbridge.delivery.queue import Entry, Queue, Stage
from petbridge.delivery.reach import Reach
from petbridge.flow.context import Context
from petbridge.flow.signals import Signal
from petbridge.witness.channels import ChannelWitness
from petbridge.witness.roster import Record
from petbridge.witness.waiting import Jobs, keep_running

# For one name.
MAX_OPEN_PROMPTS = 100
PROOF_SECONDS = 8
_PROMPT_ID = re.compile(r"[a-z0-9][a-z0-9-]{7,63}")
_NOT_LISTED = Refused("its agent is not running", "Resume it, or withdraw the prompt.")


class Proof(Struct):
    """How one of an agent's channels stood up to being used."""

    channel: str
    # Empty if it worked.
    fault: str = ""
    fix: str = ""


class Deliveries:
    def __init__(self, context: Context, witness: ChannelWitness) -> None:
        self.queue = Queue(context.db, context.home, witness.now())
        self._context, self._witness, self._roster = context, witness, witness.roster
        self._channels = Channels(context, witness)
        self.callers = Callers(self._channels)
        self._watcher = InboxWatcher(context.home, context.settings.ding.max_per_hour)
        # By the agent's key.
        self._deliverers: dict[str, Deliverer] = {}
        self._accepting = trio.StrictFIFOLock()
        self._jobs_changed = Signal()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._watcher.run)
            nursery.start_soon(self.callers.run)
            for signal in (self._roster.changed, self._witness.sessions.changed):
                nursery.start_soon(self._follow, signal, False)
            for signal in (self._channels.changed, self.queue.changed):
                nursery.start_soon(self._follow, signal, True)
            await keep_running(self._jobs, self._jobs_changed)

    async def prompt(self, key: str, text: str, id: str = "") -> Entry:
        """Queue a turn for the agent with this key. It is on disk when this returns.

        With an `id` of the caller's, a retry gives back the first prompt. Raises UserError, and
        StorageError.
        """
        check_prompt_id(id)
        text = rules.checked_prompt(text)
        async with self._accepting:
            if id and (first := self.queue.find(id)):
                return first
            reach = self.deliverer(key).reach
            rules.require_a_way(
                reach.record.name, reach.kinds(), Delivery("", text, is_prompt=True)
            )
            if len(self.prompts(reach.record.name)) >= MAX_OPEN_PROMPTS:
                raise UserError(
                    f"{reach.record.name} has {MAX_OPEN_PROMPTS} prompts waiting. Withdraw some."
                )
            now = self._roster.now()
            entry = Entry.new(reach.record, id or new_id(now), now, is_prompt=True)
            await self.queue.add_prompt(entry, text)
            return entry

    def prompts(self, name: str = "") -> list[Entry]:
        """Those that are not delivered yet, oldest first: everyone's, or one name's."""
        return [e for e in self.queue.open.values() if e.is_prompt and name in ("", e.name)]

    def has_prompts(self, name: str) -> bool:
        return bool(self.prompts(name))

    def is_starting_turn(self, key: str) -> bool:
        """Whether a delivery is on its way to the agent, whose state may not show that yet."""
        return key in self._deliverers and self._deliverers[key].is_starting_turn

    def why_held(self, prompt: Entry) -> Refused:
        named = (d for d in self._deliverers.values() if d.reach.record.name == prompt.name)
        deliverer = next(named, None)
        return deliverer.held.get(prompt.id, rules.QUEUED) if deliverer else _NOT_LISTED

    def withdraw(self, id: str) -> Entry:
        """Erase a prompt that is not delivered. Raises UserError, and StorageError."""
        entry = self.queue.open.get(id)
        if entry is None or not entry.is_prompt:
            raise UserError("No prompt with that id waits. It may have been delivered.")
        if any(deliverer.sending == id for deliverer in self._deliverers.values()):
            raise UserError("That prompt is being delivered now. Interrupt its turn instead.")
        entry = replace(entry, stage=Stage.WITHDRAWN)
        self.queue.save(entry)
        return entry

    async def interrupt(self, key: str) -> Outcome:
        """End the agent's turn, as Esc does. Raises UserError if there is no such agent."""
        reach = self.deliverer(key).reach
        # Esc by keys can leave the agent's own channel unable to start the next turn.
        await reach.wait_while_connecting()
        if reach.record.case.state not in BUSY:
            return Refused("it is not in a turn")
        refusals = []
        for _, channel in reach.live(Ability.INTERRUPT):
            if not isinstance(outcome := await attempt(channel.interrupt), Refused):
                return outcome
            refusals.append(outcome)
        return refusals[0] if refusals else Refused("no channel can interrupt it", reach.fix)

    async def prove(self, deliverer: Deliverer) -> list[Proof]:
        """Use each of the agent's channels. Its best is listed even if it is not live."""
        reach = deliverer.reach
        live = {kind.name: channel for kind, channel in reach.live()}
        proofs = []
        for place, kind in enumerate(reach.kinds()):
            if kind.name in live:
                outcome = await attempt(live[kind.name].probe, seconds=PROOF_SECONDS)
                fault = "" if isinstance(outcome, Taken) else outcome.cause
                proofs.append(Proof(kind.name, fault, kind.fix if fault else ""))
            elif place == 0 and Ability.DELIVER in kind.can:
                proofs.append(Proof(kind.name, "it has not connected", kind.fix))
        return proofs

    def deliverers(self) -> list[Deliverer]:
        self._follow_roster()
        return list(self._deliverers.values())

    def deliverer(self, key: str) -> Deliverer:
        self._follow_roster()
        if key not in self._deliverers:
            raise UserError("That agent is not running here, so nothing can be sent to it.")
        return self._deliverers[key]

    async def _follow(self, signal: Signal, concerns_all: bool) -> None:
        async for _ in signal:
            self._jobs_changed.fire()
            for deliverer in self._deliverers.values() if concerns_all else ():
                deliverer.reach.changed.fire()

    def _jobs(self) -> Jobs:
        jobs: Jobs = {each: partial(self._deliver, each) for each in self.deliverers()}
        return jobs | self._channels.jobs()

    async def _deliver(self, deliverer: Deliverer) -> None:
        try:
            await deliverer.run()
        finally:
            inbox = deliverer.inbox
            in_use = any(other.inbox.folder == inbox.folder for other in self._deliverers.values())
            # A session outlives its agent, and its own follower shows when it has gone.
            if not (in_use or deliverer.reach.record.origin.session):
                with trio.CancelScope(shield=True):
                    await trio.to_thread.run_sync(show_gone, inbox)

    def _follow_roster(self) -> None:
        old, self._deliverers = self._deliverers, {}
        for key, record in self._roster.records.items():
            if record.case.exit or not record.inbox:
                continue
            deliverer = old.get(key)
            if deliverer is None or _identity(deliverer.reach.record) != _identity(record):
                deliverer = self._new_deliverer(record)
            deliverer.reach.update(record, self._witness.session_of(record))
            self._deliverers[key] = deliverer

    def _new_deliverer(self, record: Record) -> Deliverer:
        own_root = record.origin.root and Path(record.origin.root).expanduser()
        inbox = Inbox(own_root or default_root(self._context.settings.ding.root), record.inbox)
        reach = Reach(self._context.home, self._channels, record)
        return Deliverer(self._context, self._roster, self.queue, self._watcher, inbox, reach)


def _identity(record: Record) -> tuple[float, str, str]:
    return record.first, record.inbox, record.origin.root


def check_prompt_id(id: str) -> str:
    """One that a caller gave, or else an empty one. Raises UserError."""
    if id and not _PROMPT_ID.fullmatch(id):
        raise UserError("A prompt's id is 8 to 64 lower-case letters, digits and hyphens.")
    return id
