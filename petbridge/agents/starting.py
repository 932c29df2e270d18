"""Starting an agent in a session, anew or in the conversation that it had."""

import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import msgspec
import trio
from msgspec import Meta, Struct
from msgspec.structs import replace

from ding import gate
from ding.errors import UserError
from ding.file_limit import restore_file_limit
from ding.launch import module_command
from ding.mail.inbox import default_root, name_from
from ding.session import folder
from ding.session.info import SessionInfo, SessionSpec
from ding.text import shorten
from petbridge.agents import launcher
from petbridge.agents.directory import Directory, refused
from petbridge.agents.launcher import Launched, Order, Resumed
from petbridge.agents.runs import Run, Runs
from petbridge.agents.work import Worktrees
from petbridge.connectors import registry
from petbridge.connectors.channel import Delivery
from petbridge.connectors.connector import Connector
from petbridge.connectors.environment import agent_marks
from petbridge.core.agents import State
from petbridge.delivery import rules
from petbridge.delivery.keys import Typing
from petbridge.delivery.service import Deliveries
from petbridge.flow.context import Context
from petbridge.witness.roster import Record
from petbridge.witness.service import Witnesses

# How long a program may take to be listed, and then to draw its input box or a dialog.
LISTING_SECONDS = 30
READY_SECONDS = 30
_LAST_LINES = 8


class Resuming(Struct, kw_only=True, rename="camel"):
    # The agent's environment. None is the hub's own.
    env: dict[str, str] | None = None
    # Whether to reply only once it has drawn its input box or a dialog.
    wait: bool = True


class Starting(Resuming, kw_only=True):
    vendor: str
    cwd: str
    name: str | None = None
    worktree: bool = False
    prompt: str | None = None
    arguments: Annotated[tuple[str, ...], Meta(max_length=1000)] = ()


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


class Starter:
    def __init__(
        self,
        context: Context,
        witnesses: Witnesses,
        deliveries: Deliveries,
        runs: Runs,
        directory: Directory,
        worktrees: Worktrees,
    ) -> None:
        self._context, self._home = context, context.home
        self._roster, self._sessions = witnesses.roster, witnesses.sessions
        self._deliveries, self._runs = deliveries, runs
        self._directory, self._worktrees = directory, worktrees
        self._root = str(default_root(context.settings.ding.root))
        self._being_started: set[str] = set()

    async def start(self, asked: Starting) -> Started:
        connector, cwd = _connector(asked.vendor), _folder(asked.cwd)
        if asked.prompt is not None:
            _check_prompt(connector, asked.prompt)
        described = registry.described().get(connector.name)
        program = described.new_command() if described else connector.programs[:1]
        profile = described.name if described else None
        name = self._free_name(profile or program[0], cwd) if asked.name is None else asked.name
        # Shielded, so that a caller who hangs up leaves no agent without its prompt.
        with self._holding(folder.check_name(name)), trio.CancelScope(shield=True):
            made = await self._worktrees.add(name, cwd) if asked.worktree else None
            command, cwd = (*program, *asked.arguments), made.cwd if made else cwd
            spec = SessionSpec(name, command, cwd, name_from(name), self._root, profile)
            try:
                record, note = await self._launch(Order(str(self._home), spec), asked.env)
            except UserError:
                if made:
                    await self._worktrees.remove_if_unused(name)
                raise
            prompt = None
            if asked.prompt is not None:
                prompt = await self._deliveries.prompt(record.key, asked.prompt)
        try:
            started = await self._report(record, cwd, note, wait=asked.wait)
        except UserError:
            if prompt and prompt.id in self._deliveries.queue.open:
                self._deliveries.withdraw(prompt.id)
            raise
        branch = made.worktree.branch if made else None
        return replace(started, branch=branch, prompt_id=prompt.id if prompt else None)

    async def resume(self, name: str, asked: Resuming) -> Started:
        named = self._directory.find(name)
        run, name = named.run, named.name
        if run and not self._runs.ending_of(run):
            raise refused(f"{name} is still running.")
        if not (run and (command := run.resume_command())):
            raise refused(f"{name} left no conversation that petbridge can resume in a terminal.")
        if not await trio.Path(run.cwd).is_dir():
            raise refused(f"Cannot resume {name}: its folder, {run.cwd}, is gone.")
        inbox, root = run.origin.inbox or name_from(name), run.origin.root or self._root
        spec = SessionSpec(name, command, run.cwd, inbox, root, run.profile, (), run.channel)
        order = Order(str(self._home), spec, _resumed(run))
        await self._until_its_end_is_on_record(folder.check_name(name))
        try:
            with self._holding(name), trio.CancelScope(shield=True):
                record, note = await self._launch(order, asked.env)
                self._pass_on_prompts(run, record)
            return await self._report(record, run.cwd, note, wait=asked.wait)
        except UserError as error:
            raise refused(f"Cannot resume {name}: {error}") from None

    async def declared_command(self, name: str, command: tuple[str, ...]) -> tuple[str, ...]:
        """A `[[session]]` entry's command, made to resume. Raises UserError if that is gone."""
        run = self._runs.latest(name)
        if not (run and run.had_turn and run.program == command[: len(run.program)]):
            return command
        if resumed := _resumed(run):
            await trio.to_thread.run_sync(launcher.require_conversation, resumed)
        return replace(run, arguments=command[len(run.program) :]).resume_command() or command

    @contextmanager
    def _holding(self, name: str) -> Iterator[None]:
        if name in self._being_started or folder.is_locked(self._home, name):
            raise refused(
                f"Session {name} is already running. `petbridge pty attach {name}` joins it, "
                f"and `petbridge stop {name}` ends it."
            )
        self._being_started.add(name)
        try:
            yield
        finally:
            self._being_started.remove(name)

    def _free_name(self, program: str, cwd: str) -> str:
        """Not that of an agent which waits to be resumed, or to have its work merged."""
        taken = {agent.name for agent in self._context.board.agents.values()}
        taken |= {run.name for run in self._runs.resumable() if run.ending != "quit"}
        taken |= {prompt.name for prompt in self._deliveries.prompts()}
        taken |= {*self._being_started, *self._worktrees.names()}
        return folder.free_name(program, cwd, taken)

    async def _launch(self, order: Order, env: Mapping[str, str] | None) -> tuple[Record, str]:
        marks = agent_marks()
        given = {k: v for k, v in (os.environ if env is None else env).items() if k not in marks}
        try:
            done = await trio.run_process(
                module_command(launcher.__name__),
                stdin=msgspec.json.encode(order),
                capture_stdout=True,
                capture_stderr=True,
                env=given,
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

    async def _report(self, record: Record, cwd: str, note: str, *, wait: bool) -> Started:
        name, session = record.name, self._sessions.live.get(record.name)
        with trio.move_on_after(READY_SECONDS if wait else 0):
            async for _ in self._sessions.changed:
                session = self._sessions.live.get(name)
                if session is None or _has_loaded(session):
                    break
        if session is None:
            await self._until_its_end_is_on_record(name)
            self._require_running(name)
        notes = [note] if note else []
        state = self._roster.records.get(record.key, record).case.state
        if session and session.waiting:
            state = State.WAITING
            notes.append(
                f"{name} is asking something, such as whether to trust this folder. "
                f"Answer it with `petbridge pty attach {name}`. Prompts wait until then."
            )
        elif wait and session and not _has_loaded(session):
            notes.append(f"{name} has not finished loading. See `petbridge pty peek {name}`.")
        return Started(name=name, key=record.key, state=state, cwd=cwd, notes=notes)

    async def _until_its_end_is_on_record(self, name: str) -> None:
        """A session host tells of the exit before it writes the last screen and frees the name."""
        with trio.move_on_after(2):
            while folder.is_locked(self._home, name):  # noqa: ASYNC110
                await trio.sleep(0.02)

    def _require_running(self, name: str) -> None:
        kept = folder.read_record(self._home, name)
        if kept and (exit := kept.info.exit):
            lines = [line.rstrip() for line in kept.screen.splitlines() if line.strip()]
            said = [f"{name} {exit.describe()} as it started.", *lines[-_LAST_LINES:]]
            raise UserError("\n".join(said))

    def _pass_on_prompts(self, run: Run, record: Record) -> None:
        """Those that still wait go to the resumed agent, which may not have named itself yet."""
        for entry in self._deliveries.prompts(run.name):
            if entry.run == run.first or "" != entry.conversation == run.conversation:
                self._deliveries.queue.save(replace(entry, run=record.first))


def _has_loaded(session: SessionInfo) -> bool:
    """By the gate, since a program may draw its input box before a dialog that it opens with."""
    return session.waiting or session.held in (None, gate.WORKING, gate.DRAFT, gate.NO_SUBMIT_KEY)


def _resumed(run: Run) -> Resumed | None:
    """None if there is no conversation that could be looked for."""
    is_known = run.had_turn and run.conversation
    return Resumed(run.source, run.conversation, run.transcript) if is_known else None


def _connector(vendor: str) -> Connector:
    connector = registry.find(vendor.strip().lower())
    if connector and connector.name in registry.startable():
        return connector
    raise UserError(
        f"Cannot start {shorten(vendor, 40)!r}. There are: {', '.join(registry.startable())}. "
        "`petbridge pty run -- COMMAND` runs anything else."
    )


def _folder(cwd: str) -> str:
    path = Path(os.path.expanduser(cwd))
    if not (path.is_absolute() and os.path.isdir(path)):
        raise UserError(f"Cannot start in {shorten(cwd, 200)}: there is no such folder.")
    return os.path.normpath(path)


def _check_prompt(connector: Connector, text: str) -> None:
    """Before anything is started."""
    delivery = Delivery("", rules.checked_prompt(text), is_prompt=True)
    rules.require_a_way(connector.title, [*connector.channels(), Typing(connector.name)], delivery)
