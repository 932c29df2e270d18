"""What a prompt may ask for besides its text: to wait for an agent or a time, and to be checked."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from ding.errors import UserError
from petbridge.agents.holds import Holds
from petbridge.core.times import moment_of
from petbridge.flow.context import Context
from petbridge.work.git import Git, GitError
from petbridge.work.projects import project_at

# The first run of the check, and one after each of up to three turns to fix what it found.
CHECK_RUNS = 4


class PromptOptions(Struct, kw_only=True, rename="camel"):
    # The name of an agent or task on the same host, which must succeed first.
    after: Annotated[str, Meta(max_length=200)] = ""
    # An ISO time with its zone, before which the prompt is not sent.
    at: Annotated[str, Meta(max_length=40)] = ""
    # Whether the turn is done only once the project's check has passed.
    check: bool = False


class OptionResolver:
    def __init__(self, context: Context, holds: Holds) -> None:
        self._home, self._now, self._holds = context.home, context.intake.clock, holds

    async def fields(self, wishes: PromptOptions, agent: str, folder: str) -> dict[str, Any]:
        """Returns the Turn fields that `wishes` set. Raises UserError or Refusal."""
        if wishes.check:
            await self._require_check(folder)
        return {
            "after": self._holds.resolve(wishes.after, agent) if wishes.after else "",
            "not_before": moment_of(wishes.at, self._now()),
            "checks_left": CHECK_RUNS if wishes.check else 0,
        }

    async def _require_check(self, folder: str) -> None:
        try:
            path = await (await Git.open(folder or "/")).project()
        except GitError:
            raise UserError(f"--check needs a git repository, and {folder} is in none.") from None
        if not (await project_at(self._home, path)).check:
            raise UserError(f"{path} has no check. Set one there: `petbridge project --check CMD`.")
