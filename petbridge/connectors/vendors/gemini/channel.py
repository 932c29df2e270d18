"""The channel for a Gemini CLI with no hooks: it derives the same events from the transcript."""

from collections.abc import Hashable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import trio
from trio.to_thread import run_sync

from ding.processes import UNREADABLE
from ding.watch import Watcher
from petbridge.connectors.channel import (
    Ability,
    Channel,
    ChannelKind,
    Conversation,
    Hub,
    Outcome,
    Taken,
)
from petbridge.connectors.history import Turn
from petbridge.connectors.vendors.gemini.chats import Chats, Opened
from petbridge.core.causes import cause_of
from petbridge.core.hooks import Hook, Step

# How long to wait before trusting a turn's end: a message is first written without its tool calls,
# and then looks like the turn's last.
SETTLE_SECONDS = 0.3
_ENDINGS = {"done": Step.STOP, "error": Step.FAILURE, "interrupted": Step.INTERRUPT}


class Transcript(ChannelKind):
    name = "transcript"
    can = frozenset({Ability.REPORT})

    def __init__(self) -> None:
        self.listed: Sequence[Conversation] = ()

    def addresses(self, home: Path, listed: Sequence[Conversation]) -> list[str]:
        self.listed = listed
        return [each.session for each in listed if each.session]

    async def dial(self, address: Hashable, hub: Hub) -> None:
        with suppress(LookupError, *UNREADABLE):
            chats = await run_sync(Chats, hub.home, str(address))
            async with trio.open_nursery() as nursery:
                if not chats.has_hooks:
                    nursery.start_soon(_Follower(self, chats, hub).run)
                await hub.exit_of(chats.info.pid)
                nursery.cancel_scope.cancel()


class _Follower(Channel):
    def __init__(self, kind: Transcript, chats: Chats, hub: Hub) -> None:
        self._kind, self._chats, self._hub = kind, chats, hub
        self._session = chats.info.name
        self._changed = trio.Event()
        self._opened: Opened | None = None
        self._told: list[Hook] = []

    async def probe(self) -> Outcome:
        return Taken()

    async def run(self) -> None:
        watcher = Watcher(lambda _: self._changed.set())
        known = next((each.id for each in self._kind.listed if each.session == self._session), "")
        known = known or await run_sync(self._chats.launched)
        watched: list[Path] = []
        async with trio.open_nursery() as nursery:
            nursery.start_soon(watcher.run)
            with ExitStack() as connection:
                while True:
                    self._changed = trio.Event()
                    if watched != (watched := await run_sync(self._chats.folders)):
                        watcher.watch(watched)
                    if opened := await run_sync(self._other_conversation, known):
                        connection.close()
                        self._opened = opened
                        connection.enter_context(self._hub.connected(self._named(opened), self))
                    await self._tell()
                    await self._changed.wait()

    def _other_conversation(self, known: str) -> Opened | None:
        if known and not self._opened:
            return self._chats.open(known)
        taken = {each.id for each in self._kind.listed}
        return self._chats.moved_to(self._opened, taken)

    def _named(self, opened: Opened) -> Conversation:
        return Conversation(opened.conversation, self._session, transcript=opened.path)

    async def _tell(self) -> None:
        if (opened := self._opened) is None:
            return
        turn = await run_sync(self._chats.latest, opened)
        if turn is None or turn.at < self._chats.info.started:
            return
        told, self._told = self._told, _hooks_of(opened.conversation, turn)
        for hook in [hook for hook in self._told if hook not in told]:
            if hook.step is Step.STOP:
                await trio.sleep(SETTLE_SECONDS)
                again = await run_sync(self._chats.latest, opened)
                if again and again.id == turn.id and again.outcome != "done":
                    self._told.remove(hook)
                    return
            self._hub.heard(hook)


def _hooks_of(conversation: str, turn: Turn) -> list[Hook]:
    """The hooks that Gemini CLI would have sent for the turn so far."""

    def hook(step: Step, tool: str = "", request: str = "") -> Hook:
        return Hook(
            source="gemini",
            name="transcript",
            step=step,
            session_id=conversation,
            turn=turn.id,
            tool=tool,
            request=request,
            cause=cause_of(turn.error) if step is Step.FAILURE else "",
        )

    hooks = [hook(Step.PROMPT)]
    if ending := _ENDINGS.get(turn.outcome):
        return [*hooks, hook(ending)]
    for place, action in enumerate(turn.actions):
        hooks.append(hook(Step.TOOL if action.running else Step.TOOL_END, action.tool, str(place)))
    return hooks
