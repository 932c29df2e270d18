"""What is known of a session. Cheap to import. Times are seconds since the epoch."""

import signal
from typing import Literal

from msgspec import Struct

from ding.terminal.facts import Report, View
from ding.terminal.profiles import Profile

# `keys` means that the program is reached only by typing, never through another channel.
Channel = Literal["auto", "keys"]
# What Python runs to become a session host.
HOST_MODULE = "ding.session.boot"
# Marks each process of one session, so that `kill` finds those that left the process tree.
FAMILY_VARIABLE = "PETBRIDGE_SESSION_KEY"
# How long a session's processes get to exit by themselves before they are killed.
GRACE_SECONDS = 2.0
# The file extension of a companion's socket.
COMPANION_SUFFIX = "aux"


class Exit(Struct, frozen=True):
    """How a program ended. With neither `code` nor `signal`, its session host died first."""

    at: float
    code: int | None = None
    signal: int | None = None
    killed: bool = False  # by `pty kill`, `pty restart` or a SIGTERM to the session host
    shut_down: bool = False  # the session host was sent a signal, as when the machine shuts down

    @property
    def crashed(self) -> bool:
        """False after a clean exit or a `pty kill`, since a person chose those."""
        return not self.killed and self.code != 0

    @property
    def shell_code(self) -> int:
        if self.signal is not None:
            return 128 + self.signal
        return 1 if self.code is None else self.code

    def describe(self) -> str:
        if self.killed:
            return "killed"
        if self.signal is not None:
            names = {member.value: member.name for member in signal.Signals}
            return f"ended by {names.get(self.signal, f'signal {self.signal}')}"
        return "lost its session host" if self.code is None else f"exited {self.code}"


class Launch(Struct, frozen=True, omit_defaults=True):
    """What really runs, where that is more than the user's command."""

    # The first word is the same as in the user's command.
    command: tuple[str, ...]
    # Added to the program's environment.
    env: dict[str, str] = {}
    # A server that starts first, listens at `folder.companion_socket`, and ends with the program.
    companion: tuple[str, ...] = ()
    companion_env: dict[str, str] = {}
    # What runs instead if that server does not start. None is the user's command.
    fallback: "Launch | None" = None
    # What a restart runs, where `command` can run only once.
    on_restart: tuple[str, ...] = ()
    # Whether this launch gives the program petbridge's MCP tools.
    brings_tools: bool = False


class SessionSpec(Struct, frozen=True):
    """What to run. `command` is the user's own, which is what is shown and resumed."""

    name: str
    command: tuple[str, ...]
    cwd: str
    inbox: str
    root: str  # the folder that holds the inboxes
    profile: str | None = None  # the name of the profile to use, whatever the program seems to be
    profiles: tuple[Profile, ...] = ()  # the profiles to choose from
    channel: Channel = "auto"
    launch: Launch | None = None


class TypedPrompt(Struct, frozen=True):
    """The last prompt that was typed. Its `id` is empty until one has been."""

    id: str = ""
    taken: bool = False  # whether a turn began


class SessionInfo(Struct, frozen=True):
    name: str
    command: tuple[str, ...]
    cwd: str
    inbox: str
    root: str
    pid: int  # the program's; a restart changes it
    started: float  # psutil's `create_time` of `pid`
    host_pid: int = 0
    profile: str | None = None  # the name of the profile in use
    exit: Exit | None = None
    report: Report | None = None  # the state that the program itself last reported, if any
    subreports: tuple[Report, ...] = ()  # subagents and start-up dialogs
    view: View = "unknown"  # what the screen shows, by the profile's rules
    view_at: float = 0
    mode: str = ""  # the profile's `modes` that the screen last showed, with spaces between
    held: str | None = None  # why nothing may be typed now, whether or not mail waits
    supervised: bool = False  # whether the hub, or `ding`, is connected to say that mail waits
    notices: int = 0  # rises when a notice of mail is typed, abandoned or confirmed
    prompt: TypedPrompt = TypedPrompt()
    typing: int = 0  # rises when a person types: once a second, and at once under a banner
    lapses: int = 0  # rises when a screen digest that was given out expires
    banner: bool = False  # whether petbridge's own question is drawn over the screen
    clients: int = 0
    restored_at: float | None = None  # when its deleted socket or record was last made again
    channel: Channel = "auto"
    has_companion: bool = False
    brings_tools: bool = False  # as in `Launch`

    @property
    def waiting(self) -> bool:
        """Whether a key typed now could answer a request that only a person should answer."""
        blocked = any(r and r.state == "blocked" for r in (self.report, *self.subreports))
        return blocked or self.banner or self.view == "dialog"
