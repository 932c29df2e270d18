"""Hands queued prompts to one far host.

Each is a Turn in this hub's queue until the far hub has it on disk. Its id goes with it, so one
that is sent twice is taken once.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import quote

import msgspec
import trio
from msgspec.structs import replace

from ding.errors import UserError
from petbridge.core.access import Refusal
from petbridge.core.agents import Agent
from petbridge.core.times import iso
from petbridge.core.turns import Stage, Turn, moved
from petbridge.flow.context import Context
from petbridge.flow.signals import Signal
from petbridge.peers.mirror import Mirror
from petbridge.peers.ssh import stored_prompts
from petbridge.peers.ssh.connection import Connection
from petbridge.peers.ssh.reports import Accepted, read_reply
from petbridge.store.database import StorageError
from petbridge.turns import attachments
from petbridge.turns.attachments import Attachment
from petbridge.turns.queue import Queue

_RETRY_SECONDS = 5.0


class FarPrompts:
    def __init__(self, context: Context, folder: Path, host: str, mirror: Mirror) -> None:
        """`folder` is the host's own, which has the texts and attachments."""
        self.changed = Signal()
        # The prompts whose caller still awaits a reply, each with the far hub's refusal, if any.
        self.attended: dict[str, Refusal | None] = {}
        self._table, self._folder, self._host, self._mirror = context.turns, folder, host, mirror
        stored_prompts.migrate(context, folder, host)
        self.queue = Queue(context.turns, folder, context.intake.clock(), host)
        self._db, self._accepting = context.db, trio.StrictFIFOLock()
        # By addressee: the agent as it was listed when the far hub said that it had ended. An agent
        # that has crashed stays listed.
        self._ended: dict[tuple[str, str], Agent] = {}

    def get(self, id: str) -> Turn | None:
        """The prompt with this id, if it is still queued here or is known to be withdrawn."""
        turn = self._table.get(id)
        return turn if turn and turn.host == self._host else None

    def of(self, name: str) -> list[Turn]:
        return [turn for turn in self.queue.prompts() if name in (turn.name, self.name_of(turn))]

    def name_of(self, turn: Turn) -> str:
        return agent.name if (agent := self._agent_of(turn)) else turn.name

    async def add(self, turn: Turn, text: str, files: Sequence[Attachment]) -> None:
        """Queue a prompt on disk, unless one with its id is there. Raises UserError."""
        async with self._accepting:
            if (first := self._table.get(turn.id)) and first.host != self._host:
                raise UserError("A prompt for another host has that id. Choose a new one.")
            if not first:
                paths = attachments.place(self._folder, turn.id, files)
                await self.queue.add_prompt(turn, text, dict(zip(paths, files, strict=True)))
        self.changed.fire()

    @contextmanager
    def attending(self, id: str) -> Iterator[None]:
        self.attended[id] = None
        try:
            yield
        finally:
            self.attended.pop(id, None)

    def withdraw(self, turn: Turn) -> None:
        self.queue.withdraw(turn)
        self.changed.fire()

    def erase(self, turn: Turn) -> None:
        """Leave no trace of a prompt: the far hub has it now, or its caller knows it is refused."""
        self.queue.delete(turn)
        self._ended.pop(_addressee(turn), None)
        self.changed.fire()

    def why_held(self, turn: Turn) -> str:
        """Returns why the prompt cannot be sent, or "" if it can."""
        if turn.cause:
            return turn.cause.rstrip(".")
        is_for_one_agent = turn.agent or turn.conversation
        has_ended = self._agent_of(turn) in (None, self._ended.get(_addressee(turn)))
        return f"{turn.name} has ended" if is_for_one_agent and has_ended else ""

    async def send(self, connection: Connection, stuck: Callable[[Turn], None]) -> NoReturn:
        """Keep handing prompts to the far hub. Fire `changed` when the mirror's agents change.

        `stuck` is called with each prompt that is held, and has no caller waiting to hear of it.
        """
        while True:
            changed = self.changed.next()
            try:
                await self._send_each(connection, stuck)
            except (Refusal, StorageError):
                await trio.sleep(_RETRY_SECONDS)
            else:
                await changed.wait()

    async def _send_each(self, connection: Connection, stuck: Callable[[Turn], None]) -> None:
        # An agent may be resumed midway, and its later prompts must not overtake an earlier one.
        passed_over = set()
        for id in [turn.id for turn in self.queue.prompts()]:
            turn = self._waiting(id)
            if turn and not (turn.cause or _addressee(turn) in passed_over):
                await self._hand_over(connection, turn)
            if (turn := self._waiting(id)) and self.why_held(turn):
                if not turn.cause:
                    passed_over.add(_addressee(turn))
                if id not in self.attended:
                    stuck(turn)

    def _waiting(self, id: str) -> Turn | None:
        return turn if (turn := self.get(id)) and turn.is_open else None

    def _agent_of(self, turn: Turn) -> Agent | None:
        """A name can pass to another agent, so it is never what a prompt is matched by."""
        field, wanted = _addressee(turn)
        agents = self._mirror.agents() if wanted else []
        return next((agent for agent in agents if getattr(agent, field) == wanted), None)

    async def _hand_over(self, connection: Connection, turn: Turn) -> None:
        """Send one prompt. Raises Refusal if the far hub neither accepted nor rejected it."""
        path = f"/agents/{quote(turn.agent or self.name_of(turn), safe='')}/prompts"
        if self.why_held(turn):
            if turn.stage is Stage.SENT:
                has_it = (await connection.call("GET", f"{path}/{turn.id}")).status == 200
                self.erase(turn) if has_it else self._queue_again(turn)
            return
        # From here on it cannot be withdrawn, since it may arrive.
        self._table.save(turn := moved(turn, Stage.SENT))
        await self._db.sync()
        listed = self._agent_of(turn)
        try:
            body = await self._body(turn)
        except OSError as error:
            self._queue_again(replace(turn, cause=f"its files cannot be read: {error.strerror}"))
            return
        reply = await connection.call("POST", path, body)
        try:
            stage = read_reply(reply, Accepted, self._host).prompt.stage
        except Refusal as refusal:
            if refusal.status >= 500 or refusal.status == 408:
                raise
            if turn.id in self.attended:
                self.attended[turn.id] = refusal
            if refusal.error == "ended" and listed and turn.id not in self.attended:
                self._ended[_addressee(turn)] = listed
                self._queue_again(turn)
            else:
                self._queue_again(replace(turn, cause=refusal.message))
        else:
            self.withdraw(turn) if stage == Stage.WITHDRAWN else self.erase(turn)

    def _queue_again(self, turn: Turn) -> None:
        self._table.save(moved(turn, Stage.QUEUED))
        self.changed.fire()

    async def _body(self, turn: Turn) -> dict[str, Any]:
        text = await self.queue.text(turn.id)
        files = await trio.to_thread.run_sync(attachments.read, self._folder, turn.id)
        options = {
            "after": turn.after,
            "at": turn.not_before and iso(turn.not_before),
            "check": turn.checks_left > 0,
            "files": msgspec.to_builtins(files),
        }
        return {"id": turn.id, "text": text} | {name: v for name, v in options.items() if v}


def _addressee(turn: Turn) -> tuple[str, str]:
    """The field of Agent that the prompt is matched by, and its value. Format 7 stored no id."""
    return ("id", turn.agent) if turn.agent else ("session_id", turn.conversation)
