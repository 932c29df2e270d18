"""The name of an agent that is being started: choosing it, holding it, and passing it on."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

from msgspec.structs import replace

from ding.session import folder
from petbridge.agents.directory import Directory
from petbridge.agents.runs import Runs
from petbridge.core.access import refused
from petbridge.core.turns import UNDELIVERED, Turn
from petbridge.core.worktrees import Worktree
from petbridge.flow.context import Context
from petbridge.witness.record import AgentRecord


class Naming:
    def __init__(self, context: Context, runs: Runs, directory: Directory) -> None:
        self._context, self._runs, self._directory = context, runs, directory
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

    def rename_earlier(self, record: AgentRecord, own: Worktree | None) -> str:
        """Rename the earlier agent whose name `record` has taken. Returns a note on that, or ""."""
        earlier = self._runs.earlier_than(record)
        worktrees = self._context.worktrees
        left = [each for each in worktrees.made_for(record.name) if not own or each.id != own.id]
        prompts = [prompt for prompt in self._prompts(record.name) if prompt.agent != record.id]
        if not (left or prompts or any(run.had_turn for run in earlier)):
            return ""
        name = self.unused(record.name, "old")
        self._runs.rename(earlier, name)
        self._context.turns.save(*(replace(prompt, name=name) for prompt in prompts))
        for worktree in left:
            worktrees.save(replace(worktree, owner=name))
        return f"The earlier {record.name} is now called {name}."

    def unused(self, name: str, suffix: str) -> str:
        names = (f"{name[:24]}-{suffix}{number if number > 1 else ''}" for number in count(1))
        return next(name for name in names if not self._is_known(name))

    def _prompts(self, name: str = "") -> list[Turn]:
        waiting = (turn for turn in self._context.turns.open("", *UNDELIVERED) if turn.is_prompt)
        return [turn for turn in waiting if name in ("", self._directory.name_of(turn))]

    def _is_known(self, name: str) -> bool:
        listed = any(agent.name == name for agent in self._context.board.agents.values())
        has_left = self._prompts(name) or self._context.worktrees.made_for(name)
        return bool(listed or has_left or self._runs.latest(name))
