"""What the model asks the rest of `top` to do. An agent's `name` here is one that routes take."""

from dataclasses import dataclass

from petbridge.cli.listing import Json


@dataclass(frozen=True)
class Quit:
    signal: int = 0


@dataclass(frozen=True)
class Attach:
    session: str


@dataclass(frozen=True)
class Jump:
    agent: Json


@dataclass(frozen=True)
class Prompt:
    name: str
    text: str
    # The same when a prompt that failed is sent again unchanged, so that it counts once.
    id: str


@dataclass(frozen=True)
class SendAnswer:
    id: str
    # "allow" or "deny"; or for each question, the labels or the text that answer it.
    answers: tuple[str | tuple[str, ...], ...]
    reason: str = ""
    decline: bool = False


@dataclass(frozen=True)
class Interrupt:
    name: str


@dataclass(frozen=True)
class Stop:
    name: str


@dataclass(frozen=True)
class Start:
    # As they would follow `petbridge start` in a shell.
    arguments: str


@dataclass(frozen=True)
class ListResumable:
    pass


@dataclass(frozen=True)
class Resume:
    name: str


@dataclass(frozen=True)
class MarkRead:
    ids: tuple[str, ...]


@dataclass(frozen=True)
class ToggleBusy:
    name: str
    key: str


# These give the terminal back, for good or for a while.
Leave = Quit | Attach | Jump
Errand = (
    Prompt | SendAnswer | Interrupt | Stop | Start | ListResumable | Resume | MarkRead | ToggleBusy
)
Action = Leave | Errand
