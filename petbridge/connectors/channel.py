"""Channels, a vendor's own interfaces to its running agents, and the hub API that they use.

A connector lists its `ChannelKind`s, best first. Hook replies and typed keys are the fallbacks for
every vendor, and are not listed. A kind connects in one of two ways:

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

    # Unique to each attempt, so it can serve as the vendor's message id. See `core.ids`.
    id: str
    text: str
    # A prompt carries the user's authority. A channel that cannot speak as the user refuses it.
    is_prompt: bool = False
    # The paths of the images that `text` names, which the model must receive as images.
    images: tuple[str, ...] = ()


class Taken(Struct, frozen=True, tag="taken"):
    """The agent accepted it. `turn` is the turn's id as the agent's hooks give it, if known."""

    turn: str = ""


class Refused(Struct, frozen=True, tag="refused"):
    """The call certainly did not get through, so another channel may try. Holds no user's text."""

    # A clause to follow a colon in a message, such as "the app-server has gone".
    cause: str
    # A sentence that tells a person what to do, if anything helps.
    fix: str = ""
    # Only the timing was wrong, as when a turn has just begun. No other channel is tried.
    later: bool = False


class Uncertain(Struct, frozen=True, tag="uncertain"):
    """The call may have got through, so it is not sent again."""

    cause: str


Outcome = Taken | Refused | Uncertain


class Conversation(Struct, frozen=True):
    """The conversation that a channel is bound to. Unknown fields stay empty."""

    # The vendor's id: the `session_id` of its hooks.
    id: str
    # The session whose main conversation this is.
    session: str = ""
    # The process whose exit means that the agent has ended: never a daemon that serves many.
    pid: int = 0
    workspace: str = ""
    transcript: str = ""


class Channel:
    """A live connection to one conversation. The hub cancels a call that takes too long.

    An error that a method raises counts as `Uncertain`.
    """

    async def deliver(self, delivery: Delivery) -> Outcome:
        """Start a turn. Called only while the agent is idle, and for one delivery at a time.

        If a turn has begun meanwhile, refuse or wait for its end. Never cut it off.
        """
        return Refused("it cannot start a turn")

    async def recall(self, delivery_id: str) -> Outcome:
        """Look up a delivery whose outcome was lost, as when the hub was killed."""
        return Uncertain("it keeps no record of what it was sent")

    async def interrupt(self) -> Outcome:
        """End the running turn, as Esc does."""
        return Refused("it cannot interrupt")

    async def answer(self, request_id: str, answer: Answer) -> Outcome:
        """Answer a request that this channel opened."""
        return Refused("it cannot answer")

    async def probe(self) -> Outcome:
        """Make a round trip to the agent without starting a turn. `doctor` uses it as a test."""
        raise NotImplementedError


class Hub(Protocol):
    """The hub's API for one kind of channel. Conversations are named by their ids."""

    home: Path

    def connected(
        self, conversation: Conversation, channel: Channel
    ) -> AbstractContextManager[None]:
        """Use `channel` for the length of this block. Enter it only after a handshake.

        Entering lists the agent if no hook has yet. Leaving withdraws the state that the channel
        reported, and closes its requests unless it soon reopens them. The agent stays listed.
        """

    def heard(self, hook: Hook, at: float = 0) -> None:
        """Report an event as a hook would. A repeat of the same turn's ending counts once.

        `at` dates an event that happened a while ago.
        """

    def report(self, conversation_id: str, state: State, evidence: str) -> None:
        """Report the state, with a fixed phrase as evidence. `idle` keeps a turn's result."""

    def left(self, conversation_id: str) -> None:
        """Report that nobody has the conversation open. Outside a session, its agent leaves."""

    async def exit_of(self, pid: int) -> None:
        """Wait for a process to end."""

    def open_request(self, request_id: str, asking: Hook, content: Content) -> None:
        """List a request. `asking` is a permission or question step, as a hook would give it.

        `request_id` must be unique, and the same after a restart of the hub. While a kind that can
        answer is connected, the agent's own hooks open no request.
        """

    def close_request(self, request_id: str) -> None:
        """Close a request that the agent has stopped waiting for, whoever answered it."""


class ChannelKind:
    # The name shown by `ls --json`, `explain` and `doctor`.
    name: ClassVar[str]
    # Whether the channel reports each tool call's start and end, so that hooks need not.
    tells_tools: ClassVar[bool] = False
    can: ClassVar[frozenset[Ability]]
    # Whether a shell command keeps running after this channel interrupts the turn.
    leaves_commands = False
    # A sentence that tells the user what to do when an agent lacks this channel.
    fix: ClassVar[str] = ""
    # How long after a launch the channel may take to connect. Fallback channels wait that long.
    launch_seconds: ClassVar[float] = 3.0

    def objection(self, delivery: Delivery) -> str:
        """Returns why this kind can never carry `delivery`, or "" if it can. No I/O."""
        return ""

    def addresses(self, home: Path, listed: Sequence[Conversation]) -> Iterable[Hashable]:
        """Returns where to dial for the vendor's listed agents. Runs at each change, so no I/O.

        An agent in a session is listed from its launch, with no id until a hook gives one.
        """
        return ()

    async def dial(self, address: Hashable, hub: Hub) -> None:
        """Keep one connection open. Cancelled when `addresses` stops returning `address`.

        If it returns or raises, the hub dials again, with backoff. Where there is nothing to
        connect to yet, wait here for it.
        """
        raise NotImplementedError


class CallsIn(ChannelKind):
    """Code inside the agent calls the hub, as docs/channels.md describes. Nothing is dialled.

    Calling in does not list an agent, since a program may load such code where nobody sees it. The
    agent is listed when a hook arrives.
    """
