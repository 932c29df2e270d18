"""Following the state and the checks of each open pull request, by asking its forge."""

from contextlib import suppress

import trio
from msgspec.structs import replace

from ding.errors import UserError
from petbridge.agents.directory import Directory
from petbridge.agents.landings import Landings
from petbridge.core.access import Refusal
from petbridge.core.worktrees import Phase, Worktree
from petbridge.flow.context import Context
from petbridge.flow.telling import tell_once
from petbridge.witness.roster import Roster
from petbridge.work import forges, landing
from petbridge.work.git import GitError

# A forge cannot call the hub, so each open pull request is polled this often.
FORGE_SECONDS = 60.0


class PullRequests:
    def __init__(
        self, context: Context, roster: Roster, landings: Landings, directory: Directory
    ) -> None:
        self._context, self._table = context, context.worktrees
        self._roster, self._landings, self._directory = roster, landings, directory

    async def run(self) -> None:
        while True:
            for worktree in self._table.present():
                if worktree.pull_request and worktree.pull_request.state == "open":
                    with suppress(GitError, OSError, Refusal, UserError):
                        await self._ask_about(worktree)
            await trio.sleep(FORGE_SECONDS)

    async def _ask_about(self, worktree: Worktree) -> None:
        user = landing.as_user(worktree.project, self._landings.environment(worktree))
        forge = await forges.of(self._context.home, user, worktree.project, worktree.target)
        found, now = await forge.find(worktree.branch), self._table.get(worktree.id)
        if not (found and now and now.phase is Phase.READY):
            return
        self._table.save(replace(now, pull_request=found))
        for record in list(self._roster.records.values()):
            if now.contains(record.workspace or "/"):
                self._roster.amend(record.key, pull_request=found)
        if found.checks == "failed":
            agent = self._directory.listed_or_plain(now.owner)
            words = f"A check of the pull request of {now.owner} has failed: {found.url}"
            tell_once(
                self._context, agent, "PullRequest", words, found.url, now.pushed, status="error"
            )
