"""Following an app-server's conversations: their state, their requests and who has them open.

The hub subscribes to a thread only while it is busy. A subscriber would keep a thread loaded after
its terminal had left.
"""

import math
import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import NamedTuple

import trio

from petbridge.connectors.channel import Conversation, Hub
from petbridge.connectors.jsonrpc import RpcError
from petbridge.connectors.payload import Payload, at, digest, text
from petbridge.connectors.row_fields import count
from petbridge.connectors.vendors.codex.conversation import OpenConversation
from petbridge.connectors.vendors.codex.server import Server, ServerMessage
from petbridge.connectors.vendors.codex.terminals import Seats, Terminal
from petbridge.connectors.vendors.codex.threads import (
    Role,
    Thread,
    ending_of,
    state_of,
    state_of_family,
    tool_of,
)
from petbridge.core.causes import cause_of
from petbridge.core.hooks import Hook, Step

# A folder in CODEX_HOME with a file for each loaded thread, created when the thread is opened.
LOCKS = "thread-writer-locks"
# The hook event and step that each notification corresponds to.
_ITEM_HOOKS = {
    "item/started": ("PreToolUse", Step.TOOL),
    "item/completed": ("PostToolUse", Step.TOOL_END),
}


class _Followed(NamedTuple):
    channel: OpenConversation
    connection: ExitStack


class Follower:
    def __init__(
        self,
        server: Server,
        hub: Hub,
        session: str,
        find_terminals: Callable[[], list[Terminal]],
        running: set[str],
    ) -> None:
        """`running` names the conversations that are in a turn, and outlives the connection."""
        self._server, self._hub, self._session = server, hub, session
        self._find_terminals, self._running = find_terminals, running
        self._threads: dict[str, Thread] = {}
        self._followed: dict[str, _Followed] = {}
        self._subscribed: set[str] = set()
        self._seats = Seats()
        # True while working out which thread a newly opened one has replaced in its terminal.
        self._is_seating = False
        self._watched: set[int] = set()
        # Threads whose terminal has gone, but whose turn Codex is still running to its end.
        self._deserted: set[str] = set()

    async def run(self) -> None:
        """Follows the server until it disconnects."""
        try:
            async with trio.open_nursery() as self._nursery:
                await self._catch_up()
                async for news in self._server.news:
                    with suppress(RpcError):  # The thread has closed meanwhile.
                        await self._take(news)
                self._nursery.cancel_scope.cancel()
        finally:
            for followed in self._followed.values():
                followed.connection.close()

    async def _catch_up(self) -> None:
        for id in await self._server.loaded():
            with suppress(RpcError):
                await self._thread(id)
        terminals = await trio.to_thread.run_sync(self._find_terminals)
        mains = [thread for thread in self._threads.values() if thread.role is Role.MAIN]
        for opened, id in sorted((self._opened(thread), thread.id) for thread in mains):
            self._seats.seat(id, os.path.realpath(self._threads[id].cwd), opened, terminals)  # noqa: ASYNC240
        for thread in mains:
            if self._seats.of(thread.id) or (thread.busy and not self._session):
                self._follow(thread)
        for thread in list(self._threads.values()):
            with suppress(RpcError):
                if thread.id in self._followed:
                    await self._tell_if_cut_off(thread)
                    await self._tell_a_missed_failure(thread)
                await self._update(thread)

    async def _take(self, news: ServerMessage) -> None:
        method, params = news.method, news.params
        id = text(params.get("threadId"))
        if news.id is not None:
            thread = await self._thread(id)
            if followed := self._followed.get(self._main_of(thread).id):
                await followed.channel.open_request(thread, news)
        elif method == "thread/started":
            thread = Thread.of(params.get("thread"))
            await self._show(self._threads.setdefault(thread.id, thread))
        elif method == "thread/closed" or at(params, "status", "type") == "notLoaded":
            self._unload(id)
        elif method == "thread/status/changed":
            is_new = id not in self._threads
            thread = await self._thread(id)
            was_busy, thread.state = thread.busy and not is_new, state_of(params.get("status"))
            # The thread has been resumed, or someone has gone back to it and given it work.
            if id not in self._followed and (is_new or (thread.busy and not was_busy)):
                await self._show(thread)
            await self._update(thread)
        elif method.startswith("thread/goal/") and id not in self._followed:
            # A sign of a resume: Codex then sends every client the goal, even of a loaded thread.
            if not (thread := await self._thread(id)).busy:
                await self._show(thread)
        elif method in _ITEM_HOOKS and id in self._threads:
            self._tell_tool(self._threads[id], news)
        elif method == "serverRequest/resolved":
            for followed in self._followed.values():
                followed.channel.resolved(params.get("requestId"))
        elif method == "turn/completed" and id in self._running:
            self._tell_ending(id, ending_of(params["turn"]), params["turn"])
            await self._update(self._threads[id])
        if followed := self._followed.get(id):
            followed.channel.stirred.fire()

    async def _thread(self, id: str) -> Thread:
        if id not in self._threads:
            self._threads[id] = Thread.of(at(await self._server.ask("thread/read", id), "thread"))
        return self._threads[id]

    def _main_of(self, thread: Thread) -> Thread:
        while thread.parent in self._threads:
            thread = self._threads[thread.parent]
        return thread

    def _opened(self, thread: Thread) -> float:
        with suppress(OSError):
            return (self._server.codex_home / LOCKS / f"{thread.id}.lock").stat().st_mtime
        return math.inf

    async def _show(self, thread: Thread) -> None:
        """Starts following a thread that a terminal has just opened."""
        if thread.role is not Role.MAIN:
            return
        self._is_seating = True
        terminals = await trio.to_thread.run_sync(self._find_terminals)
        self._is_seating = False
        folder = os.path.realpath(thread.cwd)  # noqa: ASYNC240
        for replaced in self._seats.seat(thread.id, folder, math.inf, terminals):
            self._desert(replaced)
        self._follow(thread)
        await self._tell_if_cut_off(thread)
        self._report(thread)

    def _follow(self, thread: Thread) -> None:
        self._deserted.discard(thread.id)
        if thread.id not in self._followed:
            conversation = Conversation(
                thread.id, self._session, workspace=thread.cwd, transcript=thread.rollout
            )
            unseen = partial(self._may_be_unseen, thread.id)
            channel = OpenConversation(self._server, self._hub, thread, unseen)
            connection = ExitStack()
            connection.enter_context(self._hub.connected(conversation, channel))
            self._followed[thread.id] = _Followed(channel, connection)
        for pid in self._seats.of(thread.id) - self._watched if not self._session else ():
            self._watched.add(pid)
            self._nursery.start_soon(self._watch_terminal, pid)

    def _may_be_unseen(self, id: str) -> bool:
        return self._is_seating or self._seats.in_doubt(id)

    async def _watch_terminal(self, pid: int) -> None:
        await self._hub.exit_of(pid)
        self._watched.discard(pid)
        for id in self._seats.close(pid):
            self._desert(id)

    def _desert(self, id: str) -> None:
        # A session is one agent, so it cannot keep a second conversation listed.
        if self._threads[id].busy and not self._session:
            self._deserted.add(id)
        else:
            self._leave(id)

    def _leave(self, id: str) -> None:
        self._seats.forget(id)
        self._deserted.discard(id)
        self._running.discard(id)
        if followed := self._followed.pop(id, None):
            self._hub.left(id)
            followed.connection.close()

    def _unload(self, id: str) -> None:
        self._leave(id)
        self._subscribed.discard(id)
        if (thread := self._threads.pop(id, None)) and thread.parent in self._threads:
            self._report(self._main_of(thread))

    async def _update(self, thread: Thread) -> None:
        """Reports a thread's new status, and subscribes or unsubscribes to match."""
        main = self._main_of(thread)
        if thread.busy:
            if thread.id in self._followed:
                self._running.add(thread.id)
            self._report(main)
            if main.id in self._followed and thread.id not in self._subscribed:
                # Subscribing also replays any request that is already open.
                await self._server.ask("thread/resume", thread.id, excludeTurns=True)
                self._subscribed.add(thread.id)
            return
        if thread.id in self._running:
            # A short turn ends before the hub subscribes, so read its ending here. For a turn that
            # is still open, `turn/completed` is about to arrive.
            for turn in await self._server.turns(thread.id):
                if turn.get("completedAt") is None:
                    return
                self._tell_ending(thread.id, ending_of(turn), turn)
            self._running.discard(thread.id)
        self._report(main)
        if thread.id in self._deserted:
            self._leave(thread.id)
        # Codex subscribes every client to a new subagent, unasked.
        if thread.id in self._subscribed or thread.role is Role.SUBAGENT:
            self._subscribed.discard(thread.id)
            await self._server.ask("thread/unsubscribe", thread.id)

    def _tell_tool(self, thread: Thread, news: ServerMessage) -> None:
        item, (name, step) = news.params.get("item"), _ITEM_HOOKS[news.method]
        if tool := tool_of(item):
            hook = Hook(
                source="codex",
                name=name,
                step=step,
                session_id=self._main_of(thread).id,
                turn=text(news.params.get("turnId")),
                subagent="" if thread.role is Role.MAIN else thread.id,
                tool=tool,
                request=digest(at(item, "id")),
            )
            self._hub.heard(hook)

    def _tell_ending(self, id: str, step: Step | None, turn: Payload, at: float = 0) -> None:
        self._running.discard(id)
        if step:
            hook = Hook(
                source="codex",
                name="turn/completed",
                step=step,
                session_id=id,
                turn=text(turn.get("id")),
                cause=cause_of(turn.get("error") or ""),
            )
            self._hub.heard(hook, at)

    async def _tell_if_cut_off(self, main: Thread) -> None:
        """A turn that died with its app-server has failed, though Codex calls it interrupted."""
        if main.id in self._running and not main.busy:
            for turn in await self._server.turns(main.id):
                if turn.get("completedAt") is None:
                    self._tell_ending(main.id, Step.FAILURE, turn)

    async def _tell_a_missed_failure(self, main: Thread) -> None:
        """Reports a failure since the thread was opened that the hub missed: no hook reports it."""
        for turn in () if main.busy else await self._server.turns(main.id):
            has_failed = ending_of(turn) is Step.FAILURE
            if has_failed and (ended := count(turn.get("completedAt"))) >= self._opened(main):
                self._tell_ending(main.id, Step.FAILURE, turn, ended)

    def _report(self, main: Thread) -> None:
        if main.id in self._followed:
            family = [thread for thread in self._threads.values() if self._main_of(thread) is main]
            self._hub.report(main.id, *state_of_family(family))
