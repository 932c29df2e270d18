"""A vendor's own way into its running agents: what a connector provides, and what it is handed.

A connector lists its `ChannelKind`s, best first. Hook replies and keys follow them for every
vendor, and are not listed. A kind comes to life in one of two ways:

- The hub dials it. `addresses` says where, and `dial` keeps one connection.
- It calls in from inside the agent, by long poll on the hub's socket. See `CallsIn`.

Either way the result is a `Channel`, bound to one conversation once a handshake has proved it.
"""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import AbstractContextManager
from enum import StrEnum
from pathlib import Path
from typing import ClassVar, Protocol

from msgspec import Struct

from petbridge.core.agents import State
from petbridge.core.hooks import Hook
from petbridge.core.requests import Answer, Content


class Ability(StrEnum):
    DELIVER = "deliver"
    INTERRUPT = "interrupt"
    ANSWER = "answer"
    REPORT = "report"


class Delivery(Struct, frozen=True):
    """One notice or prompt. Its text must reach the model as text, even after a `!` or `/`."""

    # New for each try, so the vendor may be given it as the message's id. See `core.ids`.
    id: str
    text: str
    # A prompt has the user's authority. A channel that cannot give it that refuses it.
    is_prompt: bool = False


class Taken(Struct, frozen=True, tag="taken"):
    """The agent has it. `turn` is the id that its hooks give that turn, if known."""

    turn: str = ""


class Refused(Struct, frozen=True, tag="refused"):
    """It certainly did not get through, so another channel may try. Holds no user's text."""

    # Follows a colon, as in "the app-server has gone".
    cause: str
    # A sentence that tells a person what to do, if anything helps.
    fix: str = ""
    # The moment was wrong, as when a turn has just begun. No other channel is tried.
    later: bool = False


class Uncertain(Struct, frozen=True, tag="uncertain"):
    """It may have got through, so it is not sent again."""

    cause: str


Outcome = Taken | Refused | Uncertain


class Conversation(Struct, frozen=True):
    """Whom a channel speaks for. Whatever it does not know stays empty."""

    # The vendor's id: the `session_id` of its hooks.
    id: str
    # The session whose main conversation this is.
    session: str = ""
    # The process whose end is the agent's end: never a daemon that serves many.
    pid: int = 0
    workspace: str = ""
    transcript: str = ""


class Channel:
    """A live way into one conversation. The hub cancels a call that takes too long.

    An error that a method raises counts as `Uncertain`.
    """

    async def deliver(self, delivery: Delivery) -> Outcome:
        """Start a turn. Asked only of an agent at rest, and one delivery at a time.

        If a turn has begun meanwhile, refuse or wait for its end. Never cut it off.
        """
        return Refused("it cannot start a turn")

    async def recall(self, delivery_id: str) -> Outcome:
        """What became of a delivery whose outcome was lost, as when the hub was killed."""
        return Uncertain("it keeps no record of what it was sent")

    async def interrupt(self) -> Outcome:
        """End the running turn, as Esc does."""
        return Refused("it cannot interrupt")

    async def answer(self, request_id: str, answer: Answer) -> Outcome:
        """Answer a request that this channel opened."""
        return Refused("it cannot answer")

    async def probe(self) -> Outcome:
        """Go to the agent and back, starting no turn. This is how `doctor` proves a channel."""
        raise NotImplementedError


class Hub(Protocol):
    """All that one kind of channel may do to the hub. A conversation is named by its id."""

    home: Path

    def connected(
        self, conversation: Conversation, channel: Channel
    ) -> AbstractContextManager[None]:
        """Use `channel` for the length of this block. Enter it only after a handshake.

        It lists the agent if no hook has yet. Leaving it takes back the channel's word on the
        state, and its requests close unless it soon tells of them again. The agent stays listed.
        """

    def heard(self, hook: Hook) -> None:
        """Tell what a hook would. The same ending of the same turn counts once."""

    def report(self, conversation_id: str, state: State, evidence: str) -> None:
        """Tell the state, with a few fixed words of evidence. `idle` hides no turn's result."""

    def left(self, conversation_id: str) -> None:
        """Nobody has the conversation open any more. Outside a session, the agent leaves."""

    async def exit_of(self, pid: int) -> None:
        """Wait for a process to end."""

    def open_request(self, request_id: str, asking: Hook, content: Content) -> None:
        """List a request. `asking` is a permission or question step, as a hook would give it.

        The id is never used again for another, and is the same after a restart of the hub. While a
        kind that can answer is connected, the agent's own hooks open no request.
        """

    def close_request(self, request_id: str) -> None:
        """The agent no longer waits for it, whoever answered."""


class ChannelKind:
    # What `ls --json`, `explain` and `doctor` call it.
    name: ClassVar[str]
    # Whether it tells of each tool call's start and end, so that their hooks need not.
    tells_tools: ClassVar[bool] = False
    can: ClassVar[frozenset[Ability]]
    # What to do when an agent lacks it, as a sentence.
    fix: ClassVar[str] = ""
    # How long after the agent's launch it may take to connect. Worse channels wait that long.
    launch_seconds: ClassVar[float] = 3.0

    def objection(self, delivery: Delivery) -> str:
        """Why this kind can never carry that delivery, if so. No I/O."""
        return ""

    def addresses(self, home: Path, listed: Sequence[Conversation]) -> Iterable[Hashable]:
        """Where to dial, given the vendor's listed agents. Asked at each change, so no I/O.

        An agent in a session is listed from its launch, with no id until a hook gives one.
        """
        return ()

    async def dial(self, address: Hashable, hub: Hub) -> None:
        """Keep one connection. It is cancelled when `addresses` no longer names it.

        If it returns or raises, the hub dials again, with backoff. Where there is nothing to
        connect to yet, wait here for it.
        """
        raise NotImplementedError


class CallsIn(ChannelKind):
    """Code inside the agent calls the hub, as docs/channels.md describes. Nothing is dialled.

    Calling in lists no agent, since a program may load such code where nobody sees it. A hook does.
    """
