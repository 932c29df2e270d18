"""Codex's fallback channel: `codex queue`, for a Codex whose app-server takes no other client.

Such a Codex polls its queue every ten seconds, and not at all after Esc.
"""

import os
import subprocess
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

import psutil
import trio

from ding.processes import UNREADABLE
from petbridge.connectors import registry
from petbridge.connectors.channel import (
    Ability,
    Channel,
    ChannelKind,
    Conversation,
    Delivery,
    Hub,
    Outcome,
    Refused,
    Taken,
)
from petbridge.connectors.vendors.codex.rollout import home_of, was_interrupted


class Queue(ChannelKind):
    name = "queue"
    can = frozenset([Ability.DELIVER])

    def objection(self, delivery: Delivery) -> str:
        # The text goes on a command line.
        return "it would show the prompt in the process list" if delivery.is_prompt else ""

    def addresses(self, home: Path, listed: Sequence[Conversation]) -> Iterable[Hashable]:
        return [each for each in listed if each.id and each.pid and home_of(each.transcript)]

    async def dial(self, address: Hashable, hub: Hub) -> None:
        assert isinstance(address, Conversation)
        channel = _Queued(address)
        if isinstance(await channel.probe(), Taken):
            with hub.connected(address, channel):
                await trio.sleep_forever()
        await trio.sleep_forever()  # The program will not change while it runs.


class _Queued(Channel):
    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation

    async def deliver(self, delivery: Delivery) -> Outcome:
        if await trio.to_thread.run_sync(was_interrupted, self._conversation.transcript):
            return Refused(
                "Codex's queue is paused after Esc", "Submit any prompt in its terminal."
            )
        thread = f"--thread={self._conversation.id}"
        done = await self._run(thread, f"--message={delivery.text}")
        return Taken() if done and done.returncode == 0 else Refused("`codex queue` failed")

    async def probe(self) -> Outcome:
        done = await self._run("--help")
        return Taken() if done and b"--message" in done.stdout else Refused("Codex has no queue")

    async def _run(self, *arguments: str) -> subprocess.CompletedProcess[bytes] | None:
        """Runs `codex queue` with the conversation's own executable. None if that cannot start."""
        env = os.environ | {"CODEX_HOME": str(home_of(self._conversation.transcript))}
        try:
            program = psutil.Process(self._conversation.pid).exe()
            if not registry.program_of([program]):  # A launcher, such as Node.
                return None
            # Any `--config` flag keeps Codex from starting a daemon.
            return await trio.run_process(
                [program, "queue", "--config=check_for_update_on_startup=false", *arguments],
                capture_stdout=True,
                stderr=subprocess.DEVNULL,
                check=False,
                cwd="/",
                env=env,
            )
        except (OSError, *UNREADABLE):
            return None
