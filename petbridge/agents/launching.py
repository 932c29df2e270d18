"""Running a command in a new session, in its worktree if any, until its agent is ready."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import msgspec
import trio
from msgspec import Meta, Struct

from ding.errors import UserError
from ding.file_limit import restore_file_limit
from ding.launch import module_command
from ding.session import folder, gate
from ding.session.info import SessionInfo
from ding.text import shorten
from petbridge.agents import launcher
from petbridge.agents.launcher import Launched, Order
from petbridge.agents.setups import Setups
from petbridge.connectors.environment import agent_marks
from petbridge.core.agents import State
from petbridge.core.worktrees import VARIABLES, Phase, Worktree
from petbridge.witness.record import AgentRecord
from petbridge.witness.service import Witnesses
from petbridge.work.making import HOOKS_OFF, Requester
from petbridge.work.service import Worktrees

# How long a program may take to be listed, and then to draw its input box or a dialog.
LISTING_SECONDS = 30
_MENU_SECONDS = 4
READY_SECONDS = 30
_LAST_LINES = 8


class Launching(Struct, kw_only=True, rename="camel"):
    # The agent's environment. None is the hub's own.
    env: dict[str, str] | None = None
    # Whether to reply only once the agent has drawn its input box or a dialog.
    wait: bool = True
    # An id that the caller chooses, to follow the worktree's setup. See `/setups`.
    setup_id: Annotated[str, Meta(pattern=r"^[\w-]{1,64}$")] | None = None
    # Says that the caller is an agent when no `env` shows it, as over a link.
    by_agent: bool = False

    def environment(self) -> Mapping[str, str]:
        return os.environ if self.env is None else self.env


class Started(Struct, kw_only=True, rename="camel"):
    ok: bool = True
    name: str
    key: str
    state: State
    cwd: str
    branch: str | None = None
    prompt_id: str | None = None
    # Sentences for the person, such as where to answer a dialog.
    notes: list[str] = []


class Launcher:
    def __init__(self, home: Path, witnesses: Witnesses, worktrees: Worktrees) -> None:
        self.setups = Setups()
        self._home, self._worktrees = home, worktrees
        self._roster, self._sessions = witnesses.roster, witnesses.sessions

    async def launch(
        self, worktree: Worktree | None, order: Order, asked: Launching, given: Mapping[str, str]
    ) -> tuple[AgentRecord, str]:
        """A worktree is made first if it has no folder, and is kept while the agent starts."""
        marks = agent_marks()
        env = {k: v for k, v in given.items() if k not in marks and k not in VARIABLES}
        is_person = not (asked.by_agent or any((asked.env or {}).get(mark) for mark in marks))
        with self.setups.reporting(asked.setup_id) as progress:
            if worktree is None:
                return await self._launch(order, env)
            maker, is_new = Requester(is_person, env, progress), False
            try:
                async with self._worktrees.entering(worktree, maker) as worktree:
                    is_new = worktree.phase is Phase.STARTING
                    await trio.Path(order.spec.cwd).mkdir(parents=True, exist_ok=True)
                    record, note = await self._launch(order, env | worktree.variables())
            except UserError:
                if is_new:
                    await self._worktrees.remove_if_unused(worktree)
                raise
        return record, f"{note} {HOOKS_OFF}".strip() if is_new and not is_person else note

    async def _launch(self, order: Order, env: Mapping[str, str]) -> tuple[AgentRecord, str]:
        try:
            done = await trio.run_process(
                module_command(launcher.__name__),
                stdin=msgspec.json.encode(order),
                capture_stdout=True,
                capture_stderr=True,
                env=env,
                preexec_fn=restore_file_limit,
            )
        except subprocess.CalledProcessError as error:
            last = error.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise UserError(f"The session could not be started: {shorten(last, 200)}") from None
        except (OSError, ValueError) as error:
            raise UserError(f"The session could not be started: {error}.") from None
        launched, name = msgspec.json.decode(done.stdout, type=Launched), order.spec.name
        if launched.error:
            raise UserError(launched.error)
        with trio.move_on_after(LISTING_SECONDS):
            async for _ in self._sessions.changed:
                record = self._roster.records.get(f"session:{name}")
                if record and record.origin.session_pid == launched.pid and not record.case.exit:
                    return record, launched.note
                self._require_running(name)
        self._require_running(name)
        raise UserError(f"{name} was started, but the hub cannot see it. Run `petbridge doctor`.")

    async def report(self, record: AgentRecord, cwd: str, note: str, *, wait: bool) -> Started:
        name, session = record.name, self._sessions.live.get(record.name)
        with trio.move_on_after(READY_SECONDS if wait else 0):
            async for _ in self._sessions.changed:
                session = self._sessions.live.get(name)
                if session is None or _has_loaded(session):
                    break
        if session is None:
            await self.until_its_end_is_on_record(name)
            self._require_running(name)
        notes = [note] if note else []
        state = self._roster.records.get(record.key, record).case.state
        if session and session.waiting:
            state = State.WAITING
            await self._until_its_menu_is_read(record.key, _MENU_SECONDS * wait)
            notes.append(
                f"{name} is asking something, such as whether to trust this folder. "
                f"See `petbridge requests`, and use `petbridge answer {name}` or "
                f"`petbridge jump {name}`. Prompts wait until then."
            )
        elif wait and session and not _has_loaded(session):
            notes.append(f"{name} has not finished loading. See `petbridge pty peek {name}`.")
        return Started(name=name, key=record.key, state=state, cwd=cwd, notes=notes)

    async def _until_its_menu_is_read(self, key: str, seconds: float) -> None:
        """Wait for the dialog's menu to be read, so that `requests` shows its options at once."""
        with trio.move_on_after(seconds):
            async for _ in self._roster.changed:
                record = self._roster.records.get(key)
                if record is None or any(request.dialog for request in record.requests):
                    return

    async def until_its_end_is_on_record(self, name: str) -> None:
        """Wait for the session host to write the last screen and free the name.

        The host reports the exit before it does either.
        """
        with trio.move_on_after(2):
            while folder.is_locked(self._home, name):  # noqa: ASYNC110
                await trio.sleep(0.02)

    def _require_running(self, name: str) -> None:
        kept = folder.read_record(self._home, name)
        if kept and (exit := kept.info.exit):
            lines = [line.rstrip() for line in kept.screen.splitlines() if line.strip()]
            said = [f"{name} {exit.describe()} as it started.", *lines[-_LAST_LINES:]]
            raise UserError("\n".join(said))


def _has_loaded(session: SessionInfo) -> bool:
    """Asks the session's gate, since a program may draw its input box before a start-up dialog."""
    return session.waiting or session.held in (None, gate.WORKING, gate.DRAFT, gate.NO_SUBMIT_KEY)
