"""The Landing record, and the prompts that ask an agent to fix work that failed to land."""

from collections.abc import Sequence
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from petbridge.core.worktrees import Settled

MAX_FIXES = 3


class Step(StrEnum):
    QUEUED = "queued"
    CHECKING = "checking"
    # The check has passed. After a crash, the next hub finishes this step or rolls it back.
    MOVING = "moving"
    # The agent has been given a turn to fix what stopped the landing.
    FIXING = "fixing"
    LANDED = "landed"
    FAILED = "failed"
    CANCELLED = "cancelled"


OVER = (Step.LANDED, Step.FAILED, Step.CANCELLED)
TRANSITIONS = {
    Step.QUEUED: {Step.CHECKING, Step.MOVING, Step.FIXING, *OVER},
    Step.CHECKING: {Step.QUEUED, Step.MOVING, Step.FIXING, *OVER},
    Step.MOVING: {Step.QUEUED, Step.LANDED, Step.FAILED},
    Step.FIXING: {Step.QUEUED, Step.FAILED, Step.CANCELLED},
}


class Landing(Struct, frozen=True, kw_only=True):
    """A stored format: add fields with defaults, and rename none. It holds no output."""

    id: str
    # The ids of the worktree and its agent, and the name used to request the landing.
    worktree: str
    agent: str
    name: str
    at: float
    into: str
    message: str = ""
    checks: bool = True
    fix: bool = False
    pr: bool = False
    # The landing ends as `merge` does, with uncommitted files in the user's folder.
    is_merge: bool = False
    # The tree of the work that was accepted. Empty once the agent has been asked to change it.
    shown: str = ""
    # The agent's last turn whose work is in this landing.
    through: int = 0

    step: Step = Step.QUEUED
    fixes: int = 0
    # A marker in the environment of the landing's subprocesses, so that the next hub can end them.
    mark: str = ""
    # The worktree that the check runs in, and the commits that the branch moves between.
    scratch: str = ""
    old: str = ""
    new: str = ""
    settles: Settled | None = None
    has_moved_files: bool = False
    # The checked commit conflicts with the user's uncommitted edits. So the files reach the user's
    # folder as with `merge --fix`, and then the branch moves to that commit.
    goes_by_merge: bool = False
    # A sentence on how the landing ended, the files in conflict, and whether the agent can fix it.
    outcome: str = ""
    conflicts: tuple[str, ...] = ()
    is_fixable: bool = False

    @property
    def fix_id(self) -> str:
        """The latest fix's turn id. It is stable, so a retry after a kill queues no duplicate."""
        return f"fix-{self.fixes}-{self.id}"


def moved(landing: Landing, step: Step) -> Landing:
    if step is not landing.step and step not in TRANSITIONS[landing.step]:
        raise ValueError(f"A landing cannot go from {landing.step} to {step}.")
    return replace(landing, step=step)


def conflict_request(other: str, paths: str) -> str:
    return (
        f"Your work conflicts with {other} in: {paths}. Its changes are in your folder now. "
        "Between conflict markers, its side comes first and yours second. If one side is all "
        "empty, it deleted that file. Keep what both sides meant, and remove every marker. "
        "You need not commit."
    )


def markers_request(paths: str) -> str:
    return f"Your work still has conflict markers in: {paths}. Resolve them. You need not commit."


def failure_request(what: str, output: Sequence[str], other: str = "") -> str:
    """The output is indented, so that none of its lines can pass for the user's words."""
    combined = f" Your folder now has the changes of {other} too." if other else ""
    quoted = "\n".join(f"    {line}" for line in output)
    return f"{what}.{combined} Its output ends:\n\n{quoted}\n\nFind the cause, and fix it."
