"""Routes for projects and worktrees: their commands, and an agent's diff, merge and discard."""

from typing import Annotated

import trio
from msgspec import Meta, Struct, field

from petbridge.agents.changes import Part, TurnName
from petbridge.agents.service import Agents
from petbridge.agents.undo import Undone
from petbridge.core.access import Scope
from petbridge.flow.context import Context
from petbridge.settings.projects import Command
from petbridge.tasks.inputs import Caller
from petbridge.web.prompts import MAX_BODY, Operator, require_a_person
from petbridge.web.routes import Ok, Routes
from petbridge.work import patches, projects
from petbridge.work.patches import Diff, Page, Showing, Shown
from petbridge.work.projects import Commands
from petbridge.work.service import Merged, refusing

_LONGEST_WAIT = 20


class Names(Ok):
    names: list[str]


class Done(Ok):
    name: str


class AgentDiff(Ok):
    diff: Diff


class Patch(Ok):
    page: Page


class ShowingPart(Showing, kw_only=True):
    turn: TurnName = ""
    new: bool = False


class Undoing(Operator):
    # Undo every turn after this one. 0 undoes all turns.
    to: Annotated[int, Meta(ge=0, le=10**9)] | None = None
    redo: bool = False


class Discarding(Struct):
    force: bool = False
    # Who asks. Only a person can force a task's merge or dismissal.
    caller: Caller = field(default_factory=Caller)


class Merging(Discarding):
    # The `after` of the diff that was read. The merge is refused if the work has changed since.
    shown: Shown | None = None


class Following(Struct):
    # How many lines the caller already has, and how many seconds to wait for another.
    after: Annotated[int, Meta(ge=0)] = 0
    wait: Annotated[float, Meta(ge=0, le=_LONGEST_WAIT)] = _LONGEST_WAIT


class SetupLines(Ok):
    lines: list[str]
    count: int
    done: bool


class Folder(Struct):
    # Any folder of the repository, or of one of its worktrees.
    path: Annotated[str, Meta(pattern="^[/~]", max_length=4096)]


class Changing(Folder, kw_only=True, rename="camel"):
    # None leaves a command as it is, and an empty one removes it.
    setup: Command | None = None
    check: Command | None = None
    teardown: Command | None = None
    caller_variables: tuple[str, ...] = ()


class ProjectReply(Ok):
    project: Commands


def routes(context: Context, agents: Agents) -> Routes:
    return Routes([*_worktree_routes(agents), *_setup_routes(agents), *_project_routes(context)])


def _worktree_routes(agents: Agents) -> Routes:
    routes = Routes()

    @routes.get("/worktrees", Scope.OPERATOR)
    async def with_worktrees() -> Names:
        """The agents, running or not, that have a worktree."""
        return Names(agents.with_worktrees())

    @routes.get("/agents/<name>/diff", Scope.OPERATOR)
    async def diff(name: str, query: Part) -> AgentDiff:
        """An agent's work that is not merged yet, committed or not, or that of some turns."""
        with refusing(f"Cannot show the diff of {name}"):
            return AgentDiff(await patches.diff(await agents.work(name, query)))

    @routes.post("/agents/<name>/patch", Scope.OPERATOR, max_body=MAX_BODY)
    async def patch(name: str, body: ShowingPart) -> Patch:
        """An agent's diff as bytes in base64, a page at a time, for some paths or as a summary."""
        with refusing(f"Cannot show the diff of {name}"):
            return Patch(
                await patches.page(
                    await agents.work(name, Part(turn=body.turn, new=body.new)), body
                )
            )

    @routes.post("/agents/<name>/merge", Scope.OPERATOR)
    async def merge(name: str, body: Merging) -> Merged:
        """Bring its work into the folder that it was started from. A live agent goes on."""
        return await agents.merge(name, force=body.force, shown=body.shown, caller=body.caller)

    @routes.post("/agents/<name>/undo", Scope.OPERATOR)
    async def undo(name: str, body: Undoing) -> Undone:
        """Undo the changes that turns made to files, or redo them."""
        require_a_person(body.caller_variables)
        return await agents.undo(name, to=body.to, redo=body.redo)

    @routes.post("/agents/<name>/discard", Scope.OPERATOR)
    async def discard(name: str, body: Discarding) -> Done:
        """Remove its worktree and branch. Work that is not merged goes only with `force`."""
        return Done(await agents.discard(name, force=body.force, caller=body.caller))

    return routes


def _setup_routes(agents: Agents) -> Routes:
    routes, setups = Routes(), agents.starter.setups

    @routes.get("/setups/<name>/progress", Scope.OPERATOR)
    async def progress(name: str, query: Following) -> SetupLines:
        """What a launch prints while it makes a worktree. `name` is that launch's `setupId`."""
        if not (found := await setups.beyond(name, query.after, query.wait)):
            return SetupLines([], 0, done=False)
        return SetupLines(found.since(query.after), found.count, found.is_over)

    @routes.post("/setups/<name>/cancel", Scope.OPERATOR)
    async def cancel(name: str) -> Ok:
        """End that launch's checkout or `setup`. Its worktree is removed, and no agent starts."""
        setups.cancel(name)
        return Ok()

    return routes


def _project_routes(context: Context) -> Routes:
    routes, editing = Routes(), trio.Lock()

    @routes.get("/project", Scope.OPERATOR)
    async def show(query: Folder) -> ProjectReply:
        """The commands of the repository that a folder is in."""
        return ProjectReply(await projects.commands(projects.config_file(context.home), query.path))

    @routes.post("/project", Scope.OPERATOR)
    async def change(body: Changing) -> ProjectReply:
        """Set a repository's commands, in the hub's config file."""
        require_a_person(body.caller_variables)
        wanted = {"setup": body.setup, "check": body.check, "teardown": body.teardown}
        async with editing:
            file = projects.config_file(context.home)
            return ProjectReply(await projects.commands(file, body.path, wanted))

    return routes
