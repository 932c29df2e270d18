"""The command and environment that bring an agent back as it last was. Blocking."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ding.errors import UserError
from ding.session import folder
from petbridge.agents.accounts import WITHHELD, with_account
from petbridge.agents.launcher import Resumed
from petbridge.agents.launches import last_mode
from petbridge.agents.run import Run
from petbridge.connectors import registry
from petbridge.connectors.connector import Connector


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
    return ResumeCommand(command, own_environment(run, connector, env), conversation_of(run))


def own_environment(run: Run, connector: Connector, env: Mapping[str, str]) -> dict[str, str]:
    """Returns `env` set to the run's account. Raises UserError if it would reach another one."""
    own = with_account(env, run.account, connector) if run.account else dict(env)
    if any(map(WITHHELD.search, (*run.program, *run.arguments))):
        raise UserError(
            "its command may have held a secret, and petbridge no longer has that part. "
            f"Fill in each SECRET, and run: {_start_command(run, connector)}"
        )
    return own


def _start_command(run: Run, connector: Connector) -> str:
    line, folders = connector.command_line(), run.account.folders if run.account else {}
    flags = line.resuming(run.arguments, run.conversation) if line and run.had_turn else None
    variables = [*map("=".join, folders.items()), *(word for word in run.program if "=" in word)]
    words = [*["env"] * bool(variables), *variables, "petbridge", "start", run.source]
    words += [
        "--name",
        run.name,
        "--cwd",
        run.cwd,
        *["--program", run.program[-1]] * bool(run.profile),
    ]
    words += ["--", *(flags or run.arguments)]
    return shlex.join(WITHHELD.sub("SECRET", word) for word in words)


def with_last_flags(home: Path, run: Run) -> Run:
    """Returns `run` with flags for the permission mode and the model that the agent last used.

    It also has its secrets back, if its session's record still has them.
    """
    if run.is_session and (kept := folder.read_record(home, run.origin.session)):
        run = run.with_secrets_of(kept.spec.command)
    connector, history = registry.find(run.source), run.history()
    # A conversation that was opened from inside the agent has turns that petbridge never saw.
    if not run.had_turn and run.conversation and history and history.last(1):
        run = replace(run, had_turn=True)
    if connector is None:
        return run
    flags = connector.last_arguments(run.arguments, history, last_mode(home, run))
    # With no saved turn the vendor restores nothing, so the permissions must be flags.
    return replace(
        run, arguments=flags if run.had_turn else connector.copy_arguments(flags, history)
    )


def conversation_of(run: Run) -> Resumed | None:
    """None if there is no conversation that could be looked for."""
    is_known = run.had_turn and run.conversation
    return Resumed(run.source, run.conversation, run.transcript) if is_known else None
