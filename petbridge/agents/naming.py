"""The name of an agent that is being started: choosing it, holding it, and passing it on."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from itertools import count
from pathlib import Path

import trio

from ding.errors import UserError
from ding.mail.inbox import Inbox, default_root, name_from
from ding.mail.message import sent_at
from ding.session import folder
from petbridge.agents.directory import Directory
from petbridge.agents.renaming import Renamer, Renaming
from petbridge.agents.run import Run
from petbridge.agents.runs import Runs
from petbridge.core.access import Refusal, refused
from petbridge.core.turns import UNDELIVERED, Turn
from petbridge.core.worktrees import Worktree
from petbridge.flow.context import Context
from petbridge.store.database import StorageError
from petbridge.witness.service import Witnesses

UNLISTING_SECONDS = 5


class Naming:
    def __init__(
        self, context: Context, witnesses: Witnesses, runs: Runs, directory: Directory
    ) -> None:
        self._context, self._runs, self._directory = context, runs, directory
        self._roster, self._root = witnesses.roster, default_root(context.settings.ding.root)
        self._renamer = Renamer(context, runs, witnesses.names)
        self._being_started: set[str] = set()

    @contextmanager
    def holding(self, name: str) -> Iterator[None]:
        if name in self._being_started or folder.is_locked(self._context.home, name):
            raise refused(
                f"Session {name} is already running. `petbridge jump {name}` joins it, "
                f"and `petbridge stop {name}` ends it."
            )
        self._being_started.add(name)
        try:
            yield
        finally:
            self._being_started.remove(name)

    def free(self, program: str, cwd: str) -> str:
        """Returns a free name, skipping agents that wait to be resumed or to have work merged."""
        taken = {agent.name for agent in self._context.board.agents.values()}
        taken |= self._runs.names_to_resume()
        taken |= {self._directory.name_of(prompt) for prompt in self._prompts()}
        taken |= {*self._being_started, *(each.owner for each in self._context.worktrees.present())}
        return folder.free_name(program, cwd, taken)

    @asynccontextmanager
    async def taking(
        self, name: str, agent: str, arguments: Sequence[str], own: Worktree | None
    ) -> AsyncIterator[str]:
        """Renames the earlier agent of this name, for a launch. Yields a note on that, or "".

        This comes before the launch, since a new agent is told of its inbox's mail at once. If the
        launch fails, the earlier agent gets its name back. `agent` is the id that the new agent
        takes over, if any, and `own` is its worktree.
        """
        await self._until_unlisted(name)
        if (renaming := await self._plan(name, agent, arguments, own)) is None:
            yield ""
            return
        began = self._roster.now()
        with self.holding(renaming.new):
            try:
                await self._renamer.rename(renaming)
                yield _note_on(renaming)
            except (UserError, Refusal, StorageError):
                if await self.is_vacant(name):
                    with suppress(UserError, StorageError):
                        self._runs.forget(name, began)
                        await self._renamer.rename(renaming.reversed())
                raise

    async def is_vacant(self, name: str) -> bool:
        """Whether a failed launch has left no session. If so, waits until its run has ended."""
        kept = folder.read_record(self._context.home, name)
        if folder.is_locked(self._context.home, name) and not (kept and kept.info.exit):
            return False
        await self._until_unlisted(name)
        return True

    def unused(self, name: str, suffix: str) -> str:
        names = (f"{name[:24]}-{suffix}{number if number > 1 else ''}" for number in count(1))
        return next(name for name in names if not self._is_known(name))

    def _prompts(self, name: str = "") -> list[Turn]:
        waiting = (turn for turn in self._context.turns.open("", *UNDELIVERED) if turn.is_prompt)
        return [turn for turn in waiting if name in ("", self._directory.name_of(turn))]

    def _is_known(self, name: str) -> bool:
        listed = any(agent.name == name for agent in self._context.board.agents.values())
        has_left = self._prompts(name) or self._context.worktrees.made_for(name)
        is_an_inbox = any(record.inbox == name for record in self._roster.running_here())
        return bool(listed or has_left or is_an_inbox or self._runs.latest(name))

    async def _plan(
        self, name: str, agent: str, arguments: Sequence[str], own: Worktree | None
    ) -> Renaming | None:
        """Returns None if no earlier agent has left anything under the name."""
        runs = sorted(self._runs.called(name), key=lambda run: run.first)
        # An agent goes on if the arguments resume its conversation. One that runs outside a session
        # is renamed by its witnesses.
        staying = {agent, *(run.agent for run in runs if _is_resumed(run, arguments))}
        staying |= {record.id for record in self._roster.running_here()}
        earlier = [run for run in runs if run.agent not in staying]
        prompts = [prompt for prompt in self._prompts(name) if prompt.agent not in staying]
        left = [w.id for w in self._context.worktrees.made_for(name) if not own or w.id != own.id]
        root, unread = await self._unread_of(earlier)
        is_used = bool(left or prompts or any(run.had_turn for run in earlier))
        mail = unread if is_used else _sent_during(earlier, unread)
        if not (is_used or mail):
            return None
        agents = {*(run.agent for run in earlier), *(prompt.agent for prompt in prompts)}
        return Renaming(
            old=name,
            new=self.unused(name, "old"),
            agents=tuple(agents),
            worktrees=tuple(left),
            root=str(root),
            mail=tuple(mail),
        )

    async def _unread_of(self, runs: list[Run]) -> tuple[Path, list[str]]:
        """Returns the mail root of these runs, and the unread mail under their name."""
        if not (runs and (run := runs[-1]).has_inbox_of_its_name):
            return self._root, []
        root = self._root_of(run)
        inbox = Inbox(root, name_from(run.name))
        if any(record.inbox == inbox.agent for record in self._roster.running_here()):
            return root, []
        try:
            return root, await trio.to_thread.run_sync(inbox.unread)
        except OSError as error:
            raise UserError(f"The mail of {run.name} cannot be read: {error}.") from None

    def _root_of(self, run: Run) -> Path:
        return Path(run.origin.root).expanduser() if run.origin.root else self._root

    async def _until_unlisted(self, name: str) -> None:
        """Waits for the hub to learn that the session is over, since its run is open until then."""
        with trio.move_on_after(UNLISTING_SECONDS):
            async for _ in self._roster.changed:
                record = self._roster.records.get(f"session:{name}")
                if record is None or record.case.exit:
                    return


def _is_resumed(run: Run, arguments: Sequence[str]) -> bool:
    return bool(run.conversation) and any(run.conversation in word for word in arguments)


def _sent_during(runs: list[Run], filenames: list[str]) -> list[str]:
    """An agent that never had a turn, such as a failed launch, has no claim to any other mail."""
    return [
        filename
        for filename in filenames
        if any(run.first <= sent_at(filename) / 1000 <= (run.ended or 0) for run in runs)
    ]


def _note_on(renaming: Renaming) -> str:
    mail = ", and keeps its unread mail" if renaming.mail else ""
    return f"The earlier {renaming.old} is now called {renaming.new}{mail}."
