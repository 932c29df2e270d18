"""The Worktree record, its phases, and the decisions about it that need no I/O."""

from collections.abc import Collection, Iterator
from enum import StrEnum
from pathlib import PurePath

from msgspec import Struct
from msgspec.structs import replace

from petbridge.core.agents import PullRequest

PORTS_EACH = 10
# Below the ephemeral port ranges of Linux and macOS.
_PORTS = range(20_000, 32_000, PORTS_EACH)
VARIABLES = ("PETBRIDGE_PROJECT", "PETBRIDGE_WORKTREE", "PETBRIDGE_WORKTREE_PORT")

# Cache folders that their tools regenerate. A folder with a CACHEDIR.TAG file also counts as one.
CACHE_FOLDERS = frozenset(
    {
        *("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"),
        *(".parcel-cache", ".turbo", ".vite", ".nyc_output", ".sass-cache", ".gradle"),
    }
)
CACHE_FILES = frozenset({".DS_Store", ".eslintcache", ".coverage"})


class Phase(StrEnum):
    # The worktree has no folder: it is not made yet, or it was removed.
    ABSENT = "absent"
    MAKING = "making"
    # The worktree is set up, and its agent is being launched.
    STARTING = "starting"
    READY = "ready"
    MERGING = "merging"
    REMOVING = "removing"


# Each phase, and those that can follow it. The next hub finishes or rolls back every phase but
# ABSENT and READY.
TRANSITIONS = {
    Phase.ABSENT: {Phase.MAKING},
    Phase.MAKING: {Phase.STARTING, Phase.ABSENT, Phase.READY},
    Phase.STARTING: {Phase.READY},
    # A ready worktree is made again if someone has deleted its folder.
    Phase.READY: {Phase.MERGING, Phase.REMOVING, Phase.MAKING},
    Phase.MERGING: {Phase.READY},
    Phase.REMOVING: {Phase.ABSENT, Phase.READY},
}


class Settled(Struct, frozen=True):
    """A worktree as it was when it was last merged. Only later changes count as new work."""

    # Git trees: the content that came from other branches, and all of the worktree's files.
    upstream: str
    tree: str
    # The commit that it had checked out.
    head: str


class Worktree(Struct, frozen=True, kw_only=True):
    """A stored format: add fields with defaults, and rename none."""

    # The name of its folder.
    id: str
    # The agent's name or the task's id that it was made for.
    owner: str
    is_task: bool = False
    # A temporary worktree for a landing's check. It holds nobody's work.
    is_scratch: bool = False
    # The repository's main checkout, and the checkout that this one is merged into. Both are empty
    # in a migrated record, until git has been asked.
    project: str = ""
    checkout: str = ""
    # The folder inside `checkout` from which the worktree was requested.
    workspace: str
    # The worktree's root, and the folder in it that corresponds to `workspace`.
    path: str
    cwd: str
    branch: str
    # A branch that was there before the worktree is never deleted.
    owns_branch: bool = True
    # The branch that it started from, if any, and the commit.
    target: str = ""
    start: str = ""
    settled: Settled | None = None
    # The id of the agent or task whose work this one starts from, and that work once inherited.
    follows: str = ""
    inherited: Settled | None = None
    # Its pull request, and the commit that was last pushed for it.
    pull_request: PullRequest | None = None
    pushed: str = ""
    port: int = 0
    # Digests of the repository's filter and merge settings when a person made the worktree, and
    # that person's PATH. Only those filter and merge programs are run for it.
    trusted: tuple[str, ...] = ()
    search_path: str = ""
    phase: Phase = Phase.ABSENT
    changed_at: float = 0
    # A random value in the environment of the programs that the current phase runs. After a crash,
    # the next hub uses it to find and end any that are still running.
    mark: str = ""
    # While MERGING: what `settled` becomes. While REMOVING: the work that may be deleted.
    settling: Settled | None = None
    doomed: tuple[str, ...] = ()

    def contains(self, folder: str) -> bool:
        return PurePath(folder).is_relative_to(self.path)

    def variables(self) -> dict[str, str]:
        """Returns the environment variables for the worktree's agent and the project's commands."""
        return dict(zip(VARIABLES, (self.project, self.path, str(self.port)), strict=True))


def moved(worktree: Worktree, phase: Phase, now: float, mark: str) -> Worktree:
    if phase not in TRANSITIONS[worktree.phase]:
        raise ValueError(f"A worktree cannot go from {worktree.phase} to {phase}.")
    return replace(
        worktree,
        phase=phase,
        changed_at=now,
        mark=mark,
        settling=worktree.settling if phase is Phase.MERGING else None,
        doomed=worktree.doomed if phase is Phase.REMOVING else (),
    )


def free_ports(taken: Collection[int], wanted: int) -> Iterator[int]:
    """Yields each free block's first port. `wanted` is first, so a remade worktree keeps it."""
    return (port for port in (wanted, *_PORTS) if port and port not in taken)
