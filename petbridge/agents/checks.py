"""`--check`: a turn is done only once the project's check has passed in its agent's folder."""

import hashlib
import logging
import os
from contextlib import suppress
from functools import partial

import trio

from ding.errors import UserError
from petbridge.agents.launches import environment_of
from petbridge.core import causes, landings
from petbridge.core.turns import Stage, Turn
from petbridge.flow.context import Context
from petbridge.flow.telling import tell_once
from petbridge.turns.service import Deliveries
from petbridge.witness.roster import Roster
from petbridge.witness.waiting import Jobs, keep_running
from petbridge.work import commands
from petbridge.work.commands import CommandFailed
from petbridge.work.git import MARK_VARIABLE, Git, GitError, without_repository
from petbridge.work.lander import OUTPUT_LINES
from petbridge.work.progress import Progress
from petbridge.work.projects import project_at

log = logging.getLogger(__name__)


class Checks:
    def __init__(self, context: Context, roster: Roster, deliveries: Deliveries) -> None:
        self._context, self._table = context, context.turns
        self._roster, self._deliveries = roster, deliveries

    async def run(self) -> None:
        await keep_running(self._jobs, self._table.changed)

    def _jobs(self) -> Jobs:
        """A check waits for its turn's final checkpoint, which must not include what it writes."""
        done = self._table.open("", Stage.DONE)
        due = (t for t in done if t.awaits_check and t.is_settled and not t.needs_checkpoint)
        return {turn.id: partial(self._check, turn) for turn in due}

    async def _check(self, turn: Turn) -> None:
        progress, sequel, mark = Progress(), "", hashlib.sha256(turn.id.encode()).hexdigest()[:16]
        cause = causes.CHECK_FAILED
        await commands.end_marked(mark, turn.ended)
        try:
            await self._run(turn, mark, progress)
        except CommandFailed as error:
            request = landings.failure_request(error.summary, progress.since(0)[-OUTPUT_LINES:])
            sequel = await self._send_back(turn, request, f"check-{mark}")
        except (GitError, UserError, OSError) as error:
            log.warning("Cannot check turn %s of %s: %s", turn.number, turn.name, error)
            cause = causes.NOT_CHECKED
        else:
            self._tell(turn, "is done, and the check passed", "completed")
            self._table.amend(turn, checks_left=0)
            return
        if not sequel:
            self._tell(turn, cause, "error")
        failed = {"stage": Stage.ERROR, "cause": cause, "sequel": sequel}
        self._table.amend(turn, checks_left=0, **failed)

    async def _run(self, turn: Turn, mark: str, progress: Progress) -> None:
        git, record = await Git.open(turn.folder or "/"), self._roster.running(turn.agent)
        project = await project_at(self._context.home, await git.project())
        if not project.check:
            raise UserError("the project no longer has a check")
        given = await trio.to_thread.run_sync(environment_of, record) if record else os.environ
        worktree = self._context.worktrees.containing(git.top)
        variables = worktree.variables() if worktree else {"PETBRIDGE_PROJECT": str(project.path)}
        env = without_repository(given.items()) | variables | {MARK_VARIABLE: mark}
        what, command = f"The check `{project.check}`", ["/bin/sh", "-c", project.check]
        await commands.run(what, command, git.top, env, project.timeout, progress)

    async def _send_back(self, turn: Turn, request: str, id: str) -> str:
        """Ask the agent to fix a failed check. Returns the new turn's id, or "" if not sent."""
        if turn.checks_left > 1 and (record := self._roster.running(turn.agent)):
            with suppress(UserError):
                left = turn.checks_left - 1
                await self._deliveries.prompt(
                    record.key, request, id, is_urgent=True, checks_left=left
                )
                return id
        return ""

    def _tell(self, turn: Turn, words: str, status: str) -> None:
        if record := self._roster.running(turn.agent):
            agent = record.as_agent()
            tell_once(
                self._context, agent, "Checked", f"{agent.name} {words}", turn.id, status=status
            )
