"""Starting an agent in a session, anew or in the conversation that it had."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, NamedTuple

import trio
from msgspec import Meta, field
from msgspec.structs import replace

from ding.errors import UserError
from ding.mail.inbox import default_root, name_from
from ding.session import folder
from ding.session.info import SessionSpec
from ding.text import shorten
from petbridge.agents import launcher
from petbridge.agents.directory import Directory
from petbridge.agents.launcher import Order
from petbridge.agents.launching import Launcher, Launching, Started
from petbridge.agents.naming import Naming
from petbridge.agents.prompt_options import OptionResolver, PromptOptions
from petbridge.agents.resuming import conversation_of, plan_resume
from petbridge.agents.run import Run
from petbridge.agents.runs import Runs
from petbridge.connectors import registry
from petbridge.connectors.channel import Delivery
from petbridge.connectors.connector import Connector
from petbridge.core import causes
from petbridge.core.access import refused
from petbridge.core.agents import State
from petbridge.core.turns import UNDELIVERED, Origin, Turn
from petbridge.core.worktrees import Worktree
from petbridge.flow.context import Context
from petbridge.turns import attachments, rules
from petbridge.turns.attachments import Attachment
from petbridge.turns.keys import Typing
from petbridge.turns.service import Deliveries
from petbridge.witness.service import Witnesses
from petbridge.work import planning
from petbridge.work.service import Worktrees, refusing

FIRST_CHECKPOINT_SECONDS = 1.0


class Resuming(Launching, kw_only=True):
    # The folder to resume in, if the agent's folder has moved.
    cwd: str | None = None


class Starting(Launching, kw_only=True):
    vendor: str
    # A wrapper to run in place of the vendor's program. It must pass its arguments on.
    program: Annotated[str, Meta(min_length=1, max_length=4096)] | None = None
    cwd: str
    name: str | None = None
    worktree: bool = False
    # Where the worktree starts, and its branch. Either asks for a worktree.
    base: Annotated[str, Meta(pattern=r"^[^\x00]{0,255}$")] | None = None
    branch: Annotated[str, Meta(pattern=r"^[^\x00]{0,255}$")] | None = None
    prompt: str | None = None
    # That prompt's attachments, what it waits for, and whether it is checked.
    files: tuple[Attachment, ...] = ()
    wishes: PromptOptions = field(default_factory=PromptOptions)
    arguments: Annotated[tuple[str, ...], Meta(max_length=1000)] = ()


class Succession(NamedTuple):
    """What a new agent takes over from an earlier one, in a hand-off or a fork."""

    # The id that it goes on under.
    agent: str = ""
    # A first prompt of petbridge's own.
    briefing: str = ""
    # The folder whose work its worktree gets.
    files_from: str = ""
    # The run whose program or wrapper it uses.
    like: Run | None = None
    # Nobody is there to answer, so a question at start-up counts as a failure.
    is_unattended: bool = False


_NO_SUCCESSION = Succession()


class Starter:
    def __init__(
        self,
        context: Context,
        witnesses: Witnesses,
        deliveries: Deliveries,
        runs: Runs,
        directory: Directory,
        worktrees: Worktrees,
        option_resolver: OptionResolver,
    ) -> None:
        self._option_resolver = option_resolver
        self._home, self._table, self._roster = context.home, context.turns, witnesses.roster
        self._deliveries, self._runs = deliveries, runs
        self._directory, self._worktrees = directory, worktrees
        self._root = str(default_root(context.settings.ding.root))
        self.naming = Naming(context, witnesses, runs, directory)
        self._launcher = Launcher(context.home, witnesses, worktrees)
        self.setups, self.until_ended = (
            self._launcher.setups,
            self._launcher.until_its_end_is_on_record,
        )

    async def start(self, asked: Starting, succession: Succession = _NO_SUCCESSION) -> Started:
        agent, briefing, files_from, like, is_unattended = succession
        connector, cwd = connector_called(asked.vendor), _folder(asked.cwd)
        text = briefing or asked.prompt
        if text is not None:
            _check_prompt(connector, text)
        elif asked.files or asked.wishes != PromptOptions():
            raise UserError(
                "--after, --at, --check and --file are for its first prompt. Add --prompt."
            )
        attachments.check(asked.files)
        wishes = await self._option_resolver.fields(asked.wishes, "", cwd)
        wishes |= {"origin": Origin.CONTINUE, "is_urgent": True} if briefing else {}
        described = registry.described().get(connector.name)
        program = described.new_command() if described else connector.programs[:1]
        profile = described.name if described else None
        name = self.naming.free(profile or program[0], cwd) if asked.name is None else asked.name
        if asked.program:
            program, profile = (_wrapper(asked.program), *program[1:]), connector.name
        elif like:
            program, profile = like.program, like.profile
        # The launch below is shielded, so a caller who disconnects leaves no agent without its
        # prompt.
        if agent:
            await self.until_ended(name)
        with (
            self.naming.holding(folder.check_name(name)),
            self._as(name, agent),
            trio.CancelScope(shield=True),
        ):
            worktree = self._worktree_at(cwd)
            if asked.worktree or asked.base is not None or asked.branch is not None:
                worktree = replace(
                    await self._plan_worktree(name, cwd, asked), follows=wishes["after"]
                )
                cwd = worktree.cwd
            command = (*program, *asked.arguments)
            spec = SessionSpec(name, command, cwd, name_from(name), self._root, profile)
            order, env = Order(str(self._home), spec), asked.environment()
            async with self.naming.taking(name, agent, asked.arguments, worktree) as renamed:
                record, note = await self._launcher.launch(worktree, order, asked, env)
            note = f"{renamed} {note}".strip()
            if worktree and files_from:
                await self._worktrees.inherit(worktree, files_from, self._worktree_at(files_from))
            # The agent is still loading, so waiting for the checkpoint delays nothing.
            with trio.move_on_after(FIRST_CHECKPOINT_SECONDS):
                await self._deliveries.advisers.checkpoint(record)
            prompt = None
            if text is not None:
                prompt = await self._deliveries.prompt(
                    record.key, text, files=asked.files, **wishes
                )
        try:
            started = await self._launcher.report(record, cwd, note, wait=asked.wait)
            if is_unattended and started.state is State.WAITING:
                raise UserError(
                    f"{connector.title} asked something at its start, such as whether to trust "
                    "the folder. Start it there once, and answer that."
                )
        except UserError as error:
            if prompt and prompt in self._deliveries.queue.prompts(record.id):
                self._deliveries.withdraw(prompt.id)
            raise UserError(f"{error}\n{renamed}".strip()) from None
        branch = worktree.branch if worktree else None
        return replace(started, branch=branch, prompt_id=prompt.id if prompt else None)

    async def resume(self, name: str, asked: Resuming) -> Started:
        named = await self._directory.find_anywhere(name)
        run, name = named.run, named.name
        if run and not self._runs.ending_of(run):
            raise refused(f"{name} is still running.")
        if not (run and run.resume_command()):
            raise refused(f"{name} left no conversation that petbridge can resume in a terminal.")
        as_it_was = replace(run, ending=self._runs.ending_of(run))
        if self._has_only_lost_prompts(run):
            run = replace(run, had_turn=False)
        cwd = run.cwd if asked.cwd is None else _folder(asked.cwd)
        worktree = self._worktree_at(cwd)
        if not (worktree or await trio.Path(cwd).is_dir()):
            raise refused(
                f"Cannot resume {name}: its folder, {cwd}, is gone. If it has moved, add --cwd DIR."
            )
        inbox, root = run.origin.inbox or name_from(name), run.origin.root or self._root
        await self._launcher.until_its_end_is_on_record(folder.check_name(name))
        try:
            with (
                self.naming.holding(name),
                self._as(name, run.agent),
                trio.CancelScope(shield=True),
            ):
                back = await trio.to_thread.run_sync(
                    plan_resume, self._home, run, asked.environment()
                )
                spec = SessionSpec(
                    name, back.command, cwd, inbox, root, run.profile, (), run.channel
                )
                order = Order(str(self._home), spec, back.resumed)
                record, note = await self._launcher.launch(worktree, order, asked, back.env)
            return await self._launcher.report(record, cwd, note, wait=asked.wait)
        except UserError as error:
            # Otherwise the exit counts as a crash, and `resume --all` brings back a stopped agent.
            if await self.naming.is_vacant(name):
                self._runs.put_back(as_it_was)
            raise refused(f"Cannot resume {name}: {error}") from None

    async def declared_command(self, name: str, command: tuple[str, ...]) -> tuple[str, ...]:
        """Returns a `[[session]]` entry's command, changed to resume its last conversation.

        Raises UserError if that conversation is gone.
        """
        if run := self._runs.latest(name):
            run = run.with_secrets_of(command)
        if not (run and run.had_turn and run.program == command[: len(run.program)]):
            return command
        if resumed := conversation_of(run):
            await trio.to_thread.run_sync(launcher.require_conversation, resumed)
        return replace(run, arguments=command[len(run.program) :]).resume_command() or command

    def _has_only_lost_prompts(self, run: Run) -> bool:
        """Whether it was cut off in its first turn, so that its vendor may have saved nothing."""

        def own(turns: list[Turn]) -> list[Turn]:
            return [turn for turn in turns if run.conversation == turn.conversation != ""]

        waiting = own(self._table.open(run.agent))
        return any(turn.may_be_lost or turn.stage in UNDELIVERED for turn in waiting) and all(
            turn.cause in causes.CUT_OFF for turn in own(self._table.begun(run.agent))
        )

    def _worktree_at(self, folder: str) -> Worktree | None:
        return self._worktrees.table.containing(os.path.realpath(folder))

    async def _plan_worktree(self, name: str, cwd: str, asked: Starting) -> Worktree:
        with refusing(f"Cannot make a worktree of {cwd}"):
            planned = await planning.plan(
                self._home, cwd, name, base=asked.base, branch=asked.branch
            )
        for earlier in self._worktrees.table.made_for(name):
            await self._worktrees.remove_if_unused(earlier)
        return planned

    @contextmanager
    def _as(self, session: str, agent: str) -> Iterator[None]:
        """Give the agent that appears in `session` the id `agent`, and so its queue and turns."""
        if agent and not self._roster.running(agent):
            self._roster.returning[session] = agent
        try:
            yield
        finally:
            self._roster.returning.pop(session, None)


def connector_called(vendor: str) -> Connector:
    connector = registry.find(vendor.strip().lower())
    if connector and connector.name in registry.startable():
        return connector
    raise UserError(
        f"Cannot start {shorten(vendor, 40)!r}. There are: {', '.join(registry.startable())}. "
        "`petbridge pty run -- COMMAND` runs anything else."
    )


def _wrapper(program: str) -> str:
    """The path is not checked here: the session host reports a program that cannot be run."""
    return os.path.expanduser(program)


def _folder(cwd: str) -> str:
    path = Path(os.path.expanduser(cwd))
    if not (path.is_absolute() and os.path.isdir(path)):
        raise UserError(f"Cannot start in {shorten(cwd, 200)}: there is no such folder.")
    return os.path.normpath(path)


def _check_prompt(connector: Connector, text: str) -> None:
    """Refuse a prompt that is invalid or that no channel could carry, before anything starts."""
    delivery = Delivery("", rules.checked_prompt(text), is_prompt=True)
    rules.require_a_way(connector.title, [*connector.channels(), Typing(connector.name)], delivery)
