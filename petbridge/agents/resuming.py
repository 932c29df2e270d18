"""The command and environment that bring an agent back as it last was. Blocking."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ding.errors import UserError
from ding.session import control, folder
from petbridge.agents.accounts import with_account
from petbridge.agents.launcher import Resumed
from petbridge.agents.run import Run
from petbridge.connectors import registry


class ResumeCommand(NamedTuple):
    command: tuple[str, ...]
    env: dict[str, str]
    # None if the agent had no turn, and so is simply launched again.
    resumed: Resumed | None


def plan_resume(home: Path, run: Run, env: Mapping[str, str]) -> ResumeCommand:
    """Returns how to resume `run`. `env` is the caller's environment. Raises UserError."""
    connector, run = registry.find(run.source), with_last_flags(home, run)
    if not (connector and (command := run.resume_command())):
        raise UserError("it left no conversation that petbridge can resume in a terminal.")
    env = with_account(env, run.account, connector) if run.account else dict(env)
    return ResumeCommand(command, env, conversation_of(run))


def with_last_flags(home: Path, run: Run) -> Run:
    """Returns `run` with flags for the permission mode and the model that the agent last used."""
    connector, history = registry.find(run.source), run.history()
    # A conversation that was opened from inside the agent has turns that petbridge never saw.
    if not run.had_turn and run.conversation and history and history.last(1):
        run = replace(run, had_turn=True)
    if connector is None:
        return run
    mode = _mode_on_screen(home, run) or run.mode
    return replace(run, arguments=connector.last_arguments(run.arguments, history, mode))


def _mode_on_screen(home: Path, run: Run) -> str:
    connector = registry.find(run.source)
    if connector and run.is_session and not run.ended:
        with suppress(UserError):
            return connector.mode_on(control.peek(home, run.origin.session))
    return mode_at_its_end(home, run)


def conversation_of(run: Run) -> Resumed | None:
    """None if there is no conversation that could be looked for."""
    is_known = run.had_turn and run.conversation
    return Resumed(run.source, run.conversation, run.transcript) if is_known else None


def mode_at_its_end(home: Path, run: Run) -> str:
    """Returns the permission mode that the session's last screen shows, or ""."""
    connector, origin = registry.find(run.source), run.origin
    kept = folder.read_record(home, origin.session) if run.is_session else None
    is_its_own = kept and kept.info.pid == origin.session_pid
    return connector.mode_on(kept.screen) if connector and kept and is_its_own else ""
