"""Claude Code's channels: the mod in hooks/plugins/claude-code, and its inbox socket."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import trio

from ding.processes import UNREADABLE
from petbridge.connectors.channel import (
    Ability,
    CallsIn,
    Channel,
    ChannelKind,
    Conversation,
    Delivery,
    Hub,
    Outcome,
    Refused,
    Taken,
    Uncertain,
)
from petbridge.connectors.payload import MAX_PATH, Payload, text
from petbridge.connectors.records import read_whole
from petbridge.connectors.vendors.claude_code import running
from petbridge.connectors.vendors.claude_code.progress import STATUSES
from petbridge.core.agents import State
from petbridge.core.ids import time_of

# With any of these, Claude Code may put a peer's message behind a dialog, or drop it.
_MAY_HOLD = re.compile(
    r'dangerously-skip-permissions|bypassPermissions|"crossSessionInbound"\s*:\s*"(?!accept)'
)
_ACCEPTS = re.compile(r'"crossSessionInbound"\s*:\s*"accept"')
# Claude Code takes well under this long from reading a message to reporting that it is busy.
_WAKING_SECONDS = 3
_NO_RECEIPT = Uncertain("it sends nothing back, so the prompt hook is the receipt")
_FIX = "Run `petbridge agent add claude-code`, and restart it."


class Mod(CallsIn):
    name = "mod"
    can = frozenset(Ability)
    tells_tools = True
    leaves_commands = True
    fix = f"{_FIX} A mod does not load with --bare, --safe-mode or disableAllHooks."

    def objection(self, delivery: Delivery) -> str:
        if delivery.images:
            return "Claude Code takes an image only from its input box"
        is_command = delivery.text.lstrip().startswith("/")
        return "Claude Code takes text that starts with / as a command" if is_command else ""


class InboxSocket(ChannelKind):
    name = "inbox-socket"
    can = frozenset({Ability.DELIVER})

    def objection(self, delivery: Delivery) -> str:
        return "its inbox socket cannot send a prompt as yours" if delivery.is_prompt else ""

    def addresses(self, home: Path, listed: Sequence[Conversation]) -> Iterable[Conversation]:
        return [conversation for conversation in listed if conversation.transcript]

    async def dial(self, address: Any, hub: Hub) -> None:
        channel = _Inbox(address)
        if isinstance(await channel.probe(), Taken):
            with hub.connected(address, channel):
                await trio.sleep_forever()


class _Inbox(Channel):
    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._last_sent = ""

    async def deliver(self, delivery: Delivery) -> Outcome:
        # Claude Code drops a repeat of the last text. Notices are safe: no two name the same files.
        message = {"role": "user", "content": delivery.text}
        line = {"type": "user", "message": message, "session_id": self._conversation.id}
        if isinstance(stream := await self._open(), Refused):
            return stream
        self._last_sent = delivery.id
        async with stream:
            await stream.send_all(json.dumps(line).encode() + b"\n")
        return _NO_RECEIPT

    async def recall(self, delivery_id: str) -> Outcome:
        """A message wakes the agent, so if it has been idle since before the send, none arrived."""
        if delivery_id == self._last_sent or isinstance(stream := await self._open(), Refused):
            return _NO_RECEIPT
        async with stream:
            # Claude Code closes its end in response, which shows that it has read all earlier
            # input.
            await stream.send_eof()
            await stream.receive_some()
        await trio.sleep(_WAKING_SECONDS)
        _, about = await trio.to_thread.run_sync(_process_of, self._conversation)
        since = about.get("statusUpdatedAt")
        slept = isinstance(since, int) and since / 1000 < time_of(delivery_id)
        if slept and STATUSES.get(text(about.get("status"))) is State.IDLE:
            return Refused("it never arrived", later=True)
        return _NO_RECEIPT

    async def probe(self) -> Outcome:
        if isinstance(stream := await self._open(), Refused):
            return stream
        await stream.aclose()
        return Taken()

    async def _open(self) -> trio.SocketStream | Refused:
        path = await trio.to_thread.run_sync(_socket_of, self._conversation)
        try:
            return path if isinstance(path, Refused) else await trio.open_unix_socket(path)
        except OSError:
            return Refused("its inbox socket does not answer", _FIX)


def _process_of(conversation: Conversation) -> tuple[int, Payload]:
    """The pid and status file of the conversation's process, or (0, {}) if it is not running."""
    for pid, about in running.processes(conversation.transcript):
        # Skip headless runs, which have another `entrypoint` and exit after their turn.
        is_ours = about.get("sessionId") == conversation.id and about.get("entrypoint") == "cli"
        if is_ours and psutil.pid_exists(pid):
            return pid, about
    return 0, {}


def _socket_of(conversation: Conversation) -> str | Refused:
    pid, about = _process_of(conversation)
    with suppress(*UNREADABLE):
        if about and _may_hold_messages(psutil.Process(pid).cmdline(), conversation):
            return Refused("in bypass mode Claude Code holds a peer's message", _FIX)
    path = text(about.get("messagingSocketPath"), MAX_PATH)
    return path or Refused("it has no inbox socket", _FIX)


def _may_hold_messages(arguments: list[str], conversation: Conversation) -> bool:
    """Checks the launch's flags and settings, since bypass mode must be allowed at launch."""
    workspace = Path(conversation.workspace)
    named = (word.removeprefix("--settings=") for word in arguments if word.endswith(".json"))
    files = [
        running.folder_of(conversation.transcript) / "settings.json",
        *workspace.glob(".claude/settings*.json"),
        *(workspace / name for name in named),
    ]
    setup = " ".join([*arguments, *(json.dumps(read_whole(str(file))) for file in files)])
    return bool(_MAY_HOLD.search(setup)) and not _ACCEPTS.search(setup)
