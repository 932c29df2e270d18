"""Prompts on their way to one far host. Each is a private file until the far hub has it on disk.

A prompt's id goes with it, so one that is sent twice is taken once.
"""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import quote

import msgspec
import trio
from msgspec import Struct
from msgspec.structs import replace

from ding.errors import UserError
from ding.files import write_atomically
from ding.paths import private_folder
from petbridge.core.access import Refusal
from petbridge.core.agents import Agent
from petbridge.flow.signals import Signal
from petbridge.peers.ssh.connection import Connection
from petbridge.peers.ssh.reports import Done, read_reply
from petbridge.store.database import StorageError
from petbridge.turns.queue import KEEP_SECONDS
from petbridge.turns.service import MAX_OPEN_PROMPTS

_RETRY_SECONDS = 5.0


class Queued(Struct, kw_only=True):
    id: str
    at: float
    # The agent's name on the far host, and its conversation if that is known.
    name: str
    conversation: str
    text: str
    # Extra fields for the far hub's prompt route, such as what the prompt waits for.
    wishes: dict[str, Any] = {}
    # True if the prompt has been sent, and so may have arrived.
    tried: bool = False
    # Why the far hub refused the prompt. A refused prompt stays until it is withdrawn.
    refusal: str = ""
    status: int = 0


class FarPrompts:
    def __init__(self, folder: Path, host: str, now: float) -> None:
        self.changed = Signal()
        # By id, oldest first.
        self.queued: dict[str, Queued] = {}
        # The ids of recently withdrawn prompts, and of prompts whose caller still awaits a reply.
        self.withdrawn: deque[str] = deque(maxlen=1000)
        self.attended: list[str] = []
        self._folder, self._host = folder, host
        self._writing = trio.StrictFIFOLock()
        for prompt in sorted(filter(None, map(_read, folder.glob("*.json"))), key=lambda p: p.at):
            if prompt.at > now - KEEP_SECONDS:
                self.queued[prompt.id] = prompt
            else:
                self._file(prompt).unlink()

    async def add(self, prompt: Queued) -> Queued:
        """Queue a prompt on disk. A repeated id returns the earlier prompt. Raises UserError."""
        async with self._writing:
            if prompt.id in self.queued:
                return self.queued[prompt.id]
            if len(self.of(prompt.name)) >= MAX_OPEN_PROMPTS:
                raise UserError(
                    f"{prompt.name} has {MAX_OPEN_PROMPTS} prompts waiting. Withdraw some."
                )
            await self._save(prompt)
            self.queued[prompt.id] = prompt
        self.changed.fire()
        return prompt

    @contextmanager
    def attending(self, id: str) -> Iterator[None]:
        self.attended.append(id)
        try:
            yield
        finally:
            self.attended.remove(id)

    def withdraw(self, prompt: Queued) -> None:
        self.withdrawn.append(prompt.id)
        self.erase(prompt)

    def of(self, name: str) -> list[Queued]:
        return [prompt for prompt in self.queued.values() if prompt.name == name]

    def erase(self, prompt: Queued) -> None:
        self._file(prompt).unlink(missing_ok=True)
        self.queued.pop(prompt.id, None)
        self.changed.fire()

    async def send(
        self,
        connection: Connection,
        agents: Callable[[], list[Agent]],
        stuck: Callable[[Queued, str], None],
    ) -> NoReturn:
        """Keep handing queued prompts to the far hub. Fire `changed` when `agents()` changes.

        `stuck` is called with each prompt that stays queued, and the reason that it is held.
        """
        while True:
            changed = self.changed.next()
            try:
                for prompt in list(self.queued.values()):
                    if prompt.id in self.queued and not prompt.refusal:
                        await self._hand_over(connection, prompt, agents)
                    if prompt.id in self.queued:
                        stuck(prompt, why_held(prompt, agents()))
            except (Refusal, StorageError):
                await trio.sleep(_RETRY_SECONDS)
            else:
                await changed.wait()

    async def _hand_over(
        self, connection: Connection, prompt: Queued, agents: Callable[[], list[Agent]]
    ) -> None:
        """Send one prompt. Raises Refusal if the far hub neither accepted nor rejected it."""
        path = f"/agents/{quote(prompt.name, safe='')}/prompts"
        if why_held(prompt, agents()):
            if prompt.tried and (await connection.call("GET", f"{path}/{prompt.id}")).status == 200:
                self.erase(prompt)
            prompt.tried = False
            return
        prompt.tried = True
        await self._save(prompt)
        body = prompt.wishes | {"id": prompt.id, "text": prompt.text}
        reply = await connection.call("POST", path, body)
        try:
            read_reply(reply, Done, self._host)
        except Refusal as refusal:
            if refusal.status >= 500 or refusal.status == 408:
                raise
            refused = replace(prompt, tried=False, refusal=refusal.message, status=refusal.status)
            await self._save(refused)
            prompt.tried, prompt.refusal, prompt.status = False, refusal.message, refusal.status
            self.changed.fire()
        else:
            self.erase(prompt)

    async def _save(self, prompt: Queued) -> None:
        try:
            private_folder(self._folder)
            data = msgspec.json.encode(prompt)
            await trio.to_thread.run_sync(
                partial(write_atomically, self._file(prompt), data, durable=True)
            )
        except OSError as error:
            raise StorageError(str(error)) from error

    def _file(self, prompt: Queued) -> Path:
        return self._folder / f"{prompt.id}.json"


def why_held(prompt: Queued, agents: list[Agent]) -> str:
    """Returns why the prompt cannot be sent, or "" if it can.

    A name can pass to another agent, which must not get the prompt, so conversations are compared.
    """
    if prompt.refusal:
        return prompt.refusal.rstrip(".")
    conversations = [agent.session_id for agent in agents if agent.name == prompt.name]
    if not prompt.conversation or prompt.conversation in conversations:
        return ""
    return f"{prompt.name} {'is in another conversation' if conversations else 'has ended'}"


def _read(file: Path) -> Queued | None:
    with suppress(OSError, ValueError):
        return msgspec.json.decode(file.read_bytes(), type=Queued)
    return None
