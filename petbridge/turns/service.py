"""Delivery as one service of the hub: a deliverer for each agent, prompts and interrupts."""

import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

import trio
from msgspec import Struct

from ding.errors import UserError
from ding.mail.inbox import Inbox, default_root
from ding.mail.status import show_gone
from ding.mail.watching import InboxWatcher
from petbridge.connectors.channel import Ability, Delivery, Outcome, Refused, Taken
from petbridge.core.ids import new_id
from petbridge.core.turns import UNDELIVERED, Origin, Stage, Turn
from petbridge.core.witnesses import BUSY
from petbridge.flow.context import Context
from petbridge.flow.signals import Signal
from petbridge.turns import attachments, rules
from petbridge.turns.attachments import Attachment
from petbridge.turns.calling import Callers
from petbridge.turns.channels import Channels, attempt
from petbridge.turns.deliverer import Advisers, Deliverer
from petbridge.turns.queue import Queue
from petbridge.turns.reach import Reach
from petbridge.witness.channels import ChannelWitness
from petbridge.witness.record import AgentRecord
from petbridge.witness.waiting import Jobs, keep_running

PROOF_SECONDS = 8
# How long a pause waits for a delivery that is under way.
PAUSE_SECONDS = 5
_PROMPT_ID = re.compile(r"[a-z0-9][a-z0-9-]{7,63}")
_NOT_LISTED = Refused("its agent is not running", "Resume it, or withdraw the prompt.")


class Proof(Struct):
    """The result of probing one of an agent's channels."""

    channel: str
    # Empty if it worked.
    fault: str = ""
    fix: str = ""


class Deliveries:
    def __init__(
        self, context: Context, witness: ChannelWitness, advisers: Advisers, holds_changed: Signal
    ) -> None:
        context.turns.forget_old(witness.now())
        self.queue = Queue(context.turns, context.home, witness.now())
        self._table, self.advisers, self._holds_changed = context.turns, advisers, holds_changed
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
            for signal in (self._channels.changed, self._holds_changed):
                nursery.start_soon(self._follow, signal, True)
            nursery.start_soon(self._follow_turns)
            nursery.start_soon(self._remove_old_attachments)
            await keep_running(self._jobs, self._jobs_changed)

    async def prompt(
        self, key: str, text: str, id: str = "", files: Sequence[Attachment] = (), **wishes: Any
    ) -> Turn:
        """Queue a turn for the agent with this key. It is on disk when this returns.

        If the caller supplies an `id`, a retry returns the first prompt. `wishes` are extra fields
        of the Turn. Raises UserError and StorageError.
        """
        check_prompt_id(id)
        text = rules.checked_prompt(text)
        async with self._accepting:
            if id and (first := self._table.get(id)):
                return first
            reach, now = self.deliverer(key).reach, self._roster.now()
            paths = attachments.place(self._context.home, id := id or new_id(now), files)
            text = rules.checked_prompt("".join(f"Attached: {path}\n" for path in paths) + text)
            images = tuple(
                str(p) for p, file in zip(paths, files, strict=True) if file.image_suffix
            )
            # Where no channel could carry them as images, the agent can still open the files.
            if all(kind.objection(Delivery("", text, True, images)) for kind in reach.kinds()):
                images = ()
            rules.require_a_way(
                reach.record.name, reach.kinds(), Delivery("", text, is_prompt=True)
            )
            to = {"agent": reach.record.id, "name": reach.record.name, "origin": Origin.PROMPT}
            fields: dict[str, Any] = to | wishes
            turn = Turn(id=id, at=now, images=images, **fields)
            await self.queue.add_prompt(turn, text, dict(zip(paths, files, strict=True)))
            return turn

    def is_sending(self, turn: Turn) -> bool:
        return any(deliverer.sending == turn.id for deliverer in self._deliverers.values())

    def why_held(self, prompt: Turn) -> Refused:
        own = (d for d in self._deliverers.values() if d.reach.record.id == prompt.agent)
        if (deliverer := next(own, None)) is None:
            return _NOT_LISTED
        if prompt.stage is Stage.QUEUED and (hold := self.advisers.hold_of(prompt)):
            return Refused(hold.cause, hold.fix, later=True)
        return deliverer.held.get(prompt.id, rules.QUEUED)

    def withdraw(self, id: str) -> Turn:
        """Erase a prompt that is not delivered. Raises UserError, and StorageError."""
        turn = self._table.get(id)
        if not (turn and turn.is_prompt and turn.stage in UNDELIVERED):
            raise UserError("No prompt with that id waits. It may have been delivered.")
        if self.is_sending(turn):
            raise UserError("That prompt is being delivered now. Interrupt its turn instead.")
        return self.queue.withdraw(turn)

    @asynccontextmanager
    async def pausing(self, key: str) -> AsyncIterator[None]:
        """Let a delivery that is under way arrive, and send no other during the block."""
        if (deliverer := self._deliverers.get(key)) is None:
            yield
            return
        deliverer.pauses += 1
        try:
            with trio.move_on_after(PAUSE_SECONDS):
                async for _ in deliverer.reach.changed:
                    if not deliverer.sending:
                        break
            yield
        finally:
            deliverer.pauses -= 1
            deliverer.reach.changed.fire()

    async def interrupt(self, key: str) -> tuple[Outcome, bool]:
        """Ends the agent's turn, as Esc does. Raises UserError if there is no such agent.

        Returns the outcome, and whether a command that the agent started may still be running.
        """
        reach = self.deliverer(key).reach
        # Prefer the agent's own channel: a typed Esc can leave it unable to start the next turn.
        await reach.wait_while_connecting()
        if reach.record.case.state not in BUSY:
            return Refused("it is not in a turn"), False
        refusals, live = [], list(reach.live(Ability.INTERRUPT))
        if uses_a_tool := bool(reach.record.tool):
            live.sort(key=lambda each: each[0].leaves_commands)
        for kind, channel in live:
            if not isinstance(outcome := await attempt(channel.interrupt), Refused):
                return outcome, uses_a_tool and kind.leaves_commands
            refusals.append(outcome)
        return [*refusals, Refused("no channel can interrupt it", reach.fix)][0], False

    async def prove(self, deliverer: Deliverer) -> list[Proof]:
        """Probes each of the agent's live channels. Its best is listed even if it is not live."""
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

    async def _remove_old_attachments(self) -> None:
        while True:
            waiting, home = {turn.id for turn in self._table.open()}, self._context.home
            await trio.to_thread.run_sync(attachments.remove_old, home, waiting, self._roster.now())
            await trio.sleep(3600)

    async def _follow_turns(self) -> None:
        async for _ in self._table.changed:
            touched = self._table.take_touched()
            for deliverer in self._deliverers.values():
                if deliverer.reach.record.id in touched:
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
            # A session outlives its agent, so the session's follower marks its inbox as gone.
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

    def _new_deliverer(self, record: AgentRecord) -> Deliverer:
        own_root = record.origin.root and Path(record.origin.root).expanduser()
        inbox = Inbox(own_root or default_root(self._context.settings.ding.root), record.inbox)
        reach = Reach(self._context.home, self._channels, record)
        return Deliverer(
            self._context, self._roster, self.queue, self._watcher, inbox, reach, self.advisers
        )


def _identity(record: AgentRecord) -> tuple[float, str, str]:
    return record.first, record.inbox, record.origin.root


def check_prompt_id(id: str) -> str:
    """Returns the caller's prompt id, which may be empty. Raises UserError if it is malformed."""
    if id and not _PROMPT_ID.fullmatch(id):
        raise UserError("A prompt's id is 8 to 64 lower-case letters, digits and hyphens.")
    return id
