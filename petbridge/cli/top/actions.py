"""What the model asks the rest of `top` to do. An agent's `name` is from `listing.route_name`."""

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
class Command:
    """Run another petbridge command in the terminal, then wait for a key before going back."""

    arguments: tuple[str, ...]


@dataclass(frozen=True)
class Prompt:
    name: str
    text: str
    # Reused when a failed prompt is sent again unchanged, so that the hub queues it only once.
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
    # The arguments of `petbridge start`, as they would be typed in a shell.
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


# Actions that give up the terminal, for good or until `top` comes back.
Leave = Quit | Attach | Jump | Command
HubAction = (
    Prompt | SendAnswer | Interrupt | Stop | Start | ListResumable | Resume | MarkRead | ToggleBusy
)
Action = Leave | HubAction
