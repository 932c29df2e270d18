"""What is known of a session. Cheap to import. Times are seconds since the epoch."""

import signal
from typing import Literal

from msgspec import Struct

from ding.profiles import Profile

ReportedState = Literal["idle", "working", "blocked", "done", "error"]
# `empty` and `draft` describe the input box; `dialog` covers menus and pickers too.
View = Literal["empty", "draft", "working", "dialog", "unknown"]

# `keys` means that nothing but typing is to reach the program.
Channel = Literal["auto", "keys"]
# Ends the name of a companion's socket.
COMPANION_SUFFIX = "aux"


class Report(Struct, frozen=True):
    """What a program said of itself with OSC 7501, less the free text."""

    state: ReportedState
    kind: str = ""  # of a block: permission, question or auth
    app: str = ""
    id: str = ""  # empty for the program's main state
    at: float = 0
    count: int = 0  # rises with each new report in the session


class Exit(Struct, frozen=True):
    """With neither `code` nor `signal`, the session host died before the program's exit."""

    at: float
    code: int | None = None
    signal: int | None = None
    killed: bool = False  # by `pty kill`, `pty restart` or a SIGTERM to the session host
    shut_down: bool = False  # the session host was sent a signal, as when the machine shuts down

    @property
    def crashed(self) -> bool:
        """Quitting and `pty kill` are a person's choice."""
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

    # Its first word is the user's own.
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
    # Whether it gives the program petbridge's MCP tools.
    brings_tools: bool = False


class SessionSpec(Struct, frozen=True):
    """What to run. `command` is the user's own, which is what is shown and resumed."""

    name: str
    command: tuple[str, ...]
    cwd: str
    inbox: str
    root: str  # the folder that holds the inboxes
    profile: str | None = None  # the name of the one to use, whatever the program seems to be
    profiles: tuple[Profile, ...] = ()  # those to choose from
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
    profile: str | None = None  # the one in force
    exit: Exit | None = None
    report: Report | None = None  # None until the first, and after `state=clear`
    subreports: tuple[Report, ...] = ()  # subagents and start-up dialogs
    view: View = "unknown"  # what the screen shows, by the profile's rules
    view_at: float = 0
    held: str | None = None  # why the gate is shut, whether or not mail waits
    supervised: bool = False  # whether anyone is there to offer mail
    notices: int = 0  # rises when a notice is typed, given back or confirmed
    prompt: TypedPrompt | None = None  # None from a session host that types no prompts
    typing: int = 0  # rises when a person types: once a second, and at once under a banner
    # Rises when a screen that was looked at has changed. None from a host that cannot check keys.
    lapses: int | None = None
    banner: bool = False
    clients: int = 0
    restored_at: float | None = None  # when its deleted socket or record was last made again
    channel: Channel = "auto"
    has_companion: bool = False
    brings_tools: bool = False  # as in `Launch`

    @property
    def waiting(self) -> bool:
        """Whether a key typed now could answer something that is a person's to answer."""
        blocked = any(r and r.state == "blocked" for r in (self.report, *self.subreports))
        return blocked or self.banner or self.view == "dialog"
