"""The channel into one conversation of an app-server."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import trio

from petbridge.connectors.channel import Channel, Delivery, Hub, Outcome, Refused, Taken
from petbridge.connectors.jsonrpc import RpcError
from petbridge.connectors.payload import Payload, at, digest, items, text
from petbridge.connectors.vendors.codex import asking
from petbridge.connectors.vendors.codex.server import Server, ServerMessage
from petbridge.connectors.vendors.codex.threads import Role, Thread, turn_with
from petbridge.core.hooks import Hook
from petbridge.core.requests import Answer
from petbridge.flow.signals import Signal

# How long a turn that has begun may take to record its prompt: its hooks run first.
RECEIPT_SECONDS = 5
_BUSY = Refused("a turn has just begun", later=True)
_UNSEEN = Refused(
    "its terminal may have left this conversation",
    "Wait a minute, until Codex closes the one that was left.",
    later=True,
)


class _Open(NamedTuple):
    news: ServerMessage
    resolved: trio.Event


class OpenConversation(Channel):
    def __init__(
        self, server: Server, hub: Hub, main: Thread, may_be_unseen: Callable[[], bool]
    ) -> None:
        self._server, self._hub, self._id = server, hub, main.id
        self._may_be_unseen = may_be_unseen
        self._requests: dict[str, _Open] = {}
        # Fires at every notification or request about this thread.
        self.stirred = Signal()

    async def deliver(self, delivery: Delivery) -> Outcome:
        """Delivers through Codex's queue, since `turn/start` would cut into a turn just begun.

        The message is never left in the queue, since Esc would pause the queue for good.
        """
        if self._may_be_unseen():
            return _UNSEEN
        images = [{"type": "localImage", "path": path} for path in delivery.images]
        message = {"input": images + _as_input(delivery.text), "clientUserMessageId": delivery.id}
        try:
            added = await self._server.ask("thread/queue/add", self._id, **message)
        except RpcError:
            return Refused("the app-server would not queue it")
        queued = {"queuedSubmissionId": at(added, "queuedSubmission", "id")}
        # An idle thread starts a queued message by itself, unless its last turn was interrupted.
        with suppress(RpcError):
            started = await self._server.ask("thread/queue/start", self._id, **queued)
            return Taken(text(at(started, "turn", "id")))
        if at(await self._server.ask("thread/queue/delete", self._id, **queued), "deleted"):
            return _BUSY
        return Taken(await self._turn_of(delivery.id))

    async def recall(self, delivery_id: str) -> Outcome:
        for queued in items(at(await self._server.ask("thread/queue/list", self._id), "data")):
            if at(queued, "clientUserMessageId") == delivery_id:
                which = {"queuedSubmissionId": at(queued, "id")}
                if at(await self._server.ask("thread/queue/delete", self._id, **which), "deleted"):
                    return _BUSY
        if turn := await self._turn_of(delivery_id):
            return Taken(turn)
        with suppress(RpcError):  # Fails if the thread has had no prompt yet.
            if turn := turn_with(delivery_id, await self._server.all_turns(self._id)):
                return Taken(turn)
        return Refused("it never reached the app-server", later=True)

    async def interrupt(self) -> Outcome:
        with suppress(RpcError):
            for turn in await self._server.turns(self._id):
                if turn.get("status") == "inProgress":
                    await self._server.ask("turn/interrupt", self._id, turnId=turn.get("id"))
                    return Taken(text(turn.get("id")))
        return Refused("no turn is running")

    async def answer(self, request_id: str, answer: Answer) -> Outcome:
        if not (request := self._requests.get(request_id)):
            return Refused("it has been answered already")
        method, params, id = request.news
        if (result := asking.reply(method, params, answer)) is None or id is None:
            return Refused("only Codex's own dialog can take that answer")
        if answer.verdict == "deny" and answer.reason:
            # A denial cannot carry a reason, so steer it in. It joins the turn once the dialog
            # closes.
            words = {"input": _as_input(answer.reason), "expectedTurnId": params.get("turnId")}
            with suppress(RpcError):
                await self._server.ask("turn/steer", params["threadId"], **words)
        await self._server.peer.reply(id, result)
        await request.resolved.wait()
        return Taken()

    async def probe(self) -> Outcome:
        await self._server.ask("thread/read", self._id)
        return Taken()

    async def open_request(self, thread: Thread, news: ServerMessage) -> None:
        """Opens a request from `thread`: the main thread, or a subagent or side chat of it."""
        method, params, id = news
        key = digest(thread.id, params.get("turnId"), id)
        if key in self._requests:  # Each new subscription repeats the open requests.
            return
        changes = await self._changes(thread, params) if method == asking.FILE_CHANGE else None
        if asked := asking.read(method, params, changes):
            self._requests[key] = _Open(news, trio.Event())
            hook = Hook(
                source="codex",
                name=method,
                step=asked.step,
                session_id=self._id,
                turn=text(params.get("turnId")),
                subagent="" if thread.role is Role.MAIN else thread.id,
                tool=asked.tool,
                request=key,
            )
            self._hub.open_request(key, hook, asked.content)

    def resolved(self, id: object) -> None:
        """Closes the request with this JSON-RPC id: someone answered it, or its turn ended."""
        for key in [key for key, request in self._requests.items() if request.news.id == id]:
            self._requests.pop(key).resolved.set()
            self._hub.close_request(key)

    async def _changes(self, thread: Thread, params: Payload) -> object:
        """Fetches a patch. The request omits it, and only subscribing shows a turn's open items."""
        page = {"excludeTurns": True, "initialTurnsPage": {"limit": 1, "itemsView": "full"}}
        resumed = await self._server.ask("thread/resume", thread.id, **page)
        for turn in items(at(resumed, "initialTurnsPage", "data")):
            for item in items(at(turn, "items")):
                if at(item, "id") == params.get("itemId"):
                    return at(item, "changes")
        return None

    async def _turn_of(self, message_id: str) -> str:
        """The id of the turn that the message began, or "" if none shows: a hook may drop it."""
        with trio.move_on_after(RECEIPT_SECONDS), suppress(RpcError):
            async for _ in self.stirred:
                turns = await self._server.turns(self._id, 2)
                turn = turn_with(message_id, turns)
                if turn or not (turns and _is_beginning(turns[0])):
                    return turn
        return ""


def _is_beginning(turn: Payload) -> bool:
    return turn.get("completedAt") is None and not turn.get("items")


def _as_input(words: str) -> list[Payload]:
    return [{"type": "text", "text": words}]
