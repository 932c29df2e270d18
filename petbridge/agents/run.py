"""The Run record: one conversation of one agent, and how to launch it again.

It holds ids, paths and flags, and never content or secrets.
"""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ding.mail.inbox import name_from
from ding.session.info import Channel
from petbridge.agents.accounts import Account, with_secrets
from petbridge.connectors import registry
from petbridge.connectors.history import History
from petbridge.witness.arrival import Origin

# `lost` is a crash or a reboot, `stopped` is `stop` or `pty kill`, and `quit` is any other end.
Ending = Literal["lost", "stopped", "quit"]


class Run(Struct, frozen=True, kw_only=True, omit_defaults=True):
    # The agent's key on the board, while it ran.
    key: str
    # The agent's id. An agent has a run for each conversation that it has had.
    agent: str
    name: str
    # The name of its connector, such as "codex".
    source: str
    # When the agent was first heard of, as in its record.
    first: float
    # The process or session that it ran in.
    origin: Origin
    conversation: str = ""
    transcript: str = ""
    # Vendors save a conversation only once it has had a turn.
    had_turn: bool = False
    # How the agent was launched, less prompts and secrets. `program` is empty if that is unknown.
    program: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()
    cwd: str = ""
    # None if its environment could not be read.
    account: Account | None = None
    # The permission mode that its screen last showed, once it has ended.
    mode: str = ""
    profile: str | None = None
    channel: Channel = "auto"
    # Whether its session runs the agent itself, as opposed to a shell that started it.
    is_session: bool = False
    ended: float | None = None
    ending: Ending | None = None

    @property
    def has_inbox_of_its_name(self) -> bool:
        """False if it was given another, as by `pty run --agent`."""
        return self.origin.inbox in ("", name_from(self.name))

    def history(self) -> History | None:
        connector = registry.find(self.source)
        return connector.history(self.conversation, self.transcript) if connector else None

    def with_secrets_of(self, command: Sequence[str]) -> "Run":
        """Returns the run with those of its secrets that `command` has. Never store the result."""
        program, arguments = (with_secrets(w, command) for w in (self.program, self.arguments))
        return replace(self, program=program, arguments=arguments)

    def resume_command(self) -> tuple[str, ...] | None:
        """Returns None if the run cannot be resumed. A run with no turn is just launched again."""
        connector = registry.find(self.source)
        line = connector.command_line() if connector else None
        if not (line and self.program):
            return None
        resuming = line.resuming(self.arguments, self.conversation if self.had_turn else "new")
        if resuming is None:
            return None
        return (*self.program, *(resuming if self.had_turn else self.arguments))
