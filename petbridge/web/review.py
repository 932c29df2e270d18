"""Routes for reviewing an agent's turns and landing its work."""

from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from ding.errors import UserError
from petbridge.agents import review, reviewer
from petbridge.agents.changes import Part, TurnName
from petbridge.agents.directory import Named
from petbridge.agents.service import Agents
from petbridge.core.access import Scope, refused
from petbridge.core.agents import Changes
from petbridge.core.comments import MAX_COMMENTS, Comment, Remark
from petbridge.core.ids import new_id
from petbridge.core.landings import OVER, Landing, Step
from petbridge.core.times import iso
from petbridge.core.turns import Stage
from petbridge.flow.context import Context
from petbridge.web.prompts import MAX_BODY, Operator, require_a_person
from petbridge.web.routes import Ok, Routes
from petbridge.web.work import AgentDiff, Following
from petbridge.work import patches
from petbridge.work.patches import ObjectId, Shown
from petbridge.work.reading import Work
from petbridge.work.service import refusing


class TurnSummary(Struct, rename="camel"):
    number: int
    at: str
    outcome: Stage
    # None while the turn runs, or if it has no checkpoints.
    changes: Changes | None
    no_checkpoint: str
    undone: bool
    reviewed: bool


class TurnSummaries(Ok):
    turns: list[TurnSummary]


class Commenting(Operator, kw_only=True):
    comments: Annotated[tuple[Remark, ...], Meta(max_length=MAX_COMMENTS)] = ()
    # A worker that is to read the diff and add comments of its own.
    by: Annotated[str, Meta(max_length=200)] = ""
    # The ids of comments to erase.
    drop: Annotated[tuple[str, ...], Meta(max_length=MAX_COMMENTS)] = ()
    # Which diff the comments are about. Given its trees, `before` and `after`, lines are quoted as
    # they were in that diff.
    turn: TurnName = ""
    new: bool = False
    before: ObjectId | None = None
    after: ObjectId | None = None


class Comments(Ok):
    name: str
    comments: list[Comment]


class Concluding(Operator, kw_only=True):
    # Whether to send the comments, or only to mark the work as reviewed.
    send: bool = True
    # The last turn that was reviewed. None means the last that has ended.
    through: Annotated[int, Meta(ge=0, le=10**9)] | None = None


class Reviewed(Ok):
    name: str
    sent: int
    prompt_id: str | None


class LandRequest(Struct, kw_only=True, rename="camel"):
    into: Annotated[str, Meta(pattern=r"^[^\x00]{0,255}$")] = ""
    message: Annotated[str, Meta(pattern=r"^[^\x00]*$", max_length=10_000)] = ""
    check: bool = True
    fix: bool = False
    pr: bool = False
    # End as `merge` does, with uncommitted files in the user's folder.
    merge: bool = False
    # Reuse the branch, message, `check`, `pr` and `merge` of the agent's last landing.
    again: bool = False
    shown: Shown | None = None
    # The environment for the commit's hooks, the check and the forge. None means the hub's own.
    env: dict[str, str] | None = None
    caller_variables: tuple[str, ...] = ()


class LandingNews(Ok):
    # Every field has its default if the agent's work has never been landed.
    id: str = ""
    name: str = ""
    into: str = ""
    step: Step | None = None
    done: bool = True
    outcome: str = ""
    conflicts: tuple[str, ...] = ()
    fixable: bool = False
    lines: list[str] = []  # noqa: RUF012
    count: int = 0


def routes(context: Context, agents: Agents) -> Routes:
    return Routes([*_review_routes(agents), *_landing_routes(context, agents)])


def _review_routes(agents: Agents) -> Routes:
    routes, reviews = Routes(), agents.reviews

    def reviewable(name: str) -> Named:
        if not (named := agents.directory.find(name)).id:
            raise refused(f"{named.name} takes no prompts here, so it cannot be reviewed.")
        return named

    async def diff_of(named: Named, body: Commenting) -> Work:
        if named.is_task:
            raise refused(f"{named.name} is a task. Give it feedback with `petbridge prompt`.")
        if (work := await agents.work(named.name, Part(turn=body.turn, new=body.new))) is None:
            raise UserError(f"{named.name} has changed nothing, so there is nothing to comment on.")
        return work._replace(before=body.before or work.before, after=body.after or work.after)

    @routes.get("/agents/<name>/changes", Scope.OPERATOR)
    async def changes(name: str) -> TurnSummaries:
        """How much each of its turns changed, oldest first."""
        turns = agents.changes.turns_of(agents.directory.find(name))
        reviewed = max((turn.number for turn in turns if turn.is_reviewed), default=0)
        return TurnSummaries(
            [
                TurnSummary(
                    t.number,
                    iso(t.began),
                    t.stage,
                    t.changes,
                    t.no_checkpoint,
                    bool(t.undone),
                    t.number <= reviewed,
                )
                for t in turns
            ]
        )

    @routes.get("/agents/<name>/comments", Scope.OPERATOR)
    async def comments(name: str) -> Comments:
        """The comments that have not been sent yet."""
        named = reviewable(name)
        return Comments(named.name, await reviews.kept(named))

    @routes.post("/agents/<name>/comments", Scope.OPERATOR, max_body=MAX_BODY)
    async def comment(name: str, body: Commenting) -> Comments:
        """Add comments, drop some, or have another vendor add its own."""
        require_a_person(body.caller_variables)
        named, new = reviewable(name), list[Comment]()
        if body.comments or body.by:
            with refusing(f"Cannot review {named.name}"):
                work = await diff_of(named, body)
                new = [await review.quoted(work, remark) for remark in body.comments]
                if body.by:
                    new += await reviewer.findings(
                        agents.tasks.workers.choose(body.by), work, named.folder
                    )
        await reviews.drop(named, body.drop)
        return Comments(named.name, await reviews.add(named, new))

    @routes.post("/agents/<name>/review", Scope.OPERATOR)
    async def conclude(name: str, body: Concluding) -> Reviewed:
        """Send the comments as one turn, and mark the work so far as reviewed."""
        require_a_person(body.caller_variables)
        named = reviewable(name)
        if not body.send:
            reviews.mark(named, body.through)
            return Reviewed(named.name, 0, None)
        turn, count = await reviews.send(named, agents.directory.running(name), body.through)
        return Reviewed(named.name, count, turn.id)

    return routes


def _landing_routes(context: Context, agents: Agents) -> Routes:
    routes, landings = Routes(), agents.landings

    def latest(name: str) -> Landing | None:
        return landings.of(agents.worktree_of(name)[1].id)

    async def news(landing: Landing | None, after: int = 0, wait: float = 0) -> LandingNews:
        if landing is None:
            return LandingNews()
        now, progress = await landings.follow(landing, after, wait)
        # A restarted hub counts lines from 0 again, so `after` may be past the end.
        lines = progress.since(after if after <= progress.count else 0)
        about = (now.id, now.name, now.into, now.step, now.step in OVER, now.outcome)
        return LandingNews(*about, now.conflicts, now.is_fixable, lines, progress.count)

    @routes.post("/agents/<name>/land", Scope.OPERATOR, max_body=MAX_BODY)
    async def land(name: str, body: LandRequest) -> LandingNews:
        """Queue its work to be committed, checked and landed. It goes on without the caller."""
        require_a_person(body.caller_variables)
        (name, worktree), now = agents.worktree_of(name), context.intake.clock()
        if worktree.is_task and (body.fix or body.merge):
            raise UserError(f"{name} is a task. Ask it for fixes with `petbridge task continue`.")
        asked = Landing(
            id=new_id(now),
            worktree=worktree.id,
            agent=agents.id_of(name),
            name=name,
            at=now,
            into=body.into,
            message=body.message.strip(),
            checks=body.check,
            fix=body.fix,
            pr=body.pr,
            is_merge=body.merge,
            shown=body.shown or "",
        )
        if body.again and (last := landings.of(worktree.id)):
            kept = ("into", "message", "checks", "pr", "is_merge")
            asked = replace(asked, **{field: getattr(last, field) for field in kept})
        return await news(await landings.begin(asked, worktree, body.env))

    @routes.get("/agents/<name>/landing", Scope.OPERATOR)
    async def follow(name: str, query: Following) -> LandingNews:
        """Its latest landing, with the lines that it has printed since `after`."""
        return await news(latest(name), query.after, query.wait)

    @routes.post("/agents/<name>/landing/cancel", Scope.OPERATOR)
    async def cancel(name: str) -> LandingNews:
        """End its landing, unless the branch is moving already."""
        if (landing := latest(name)) is None or landing.step in OVER:
            raise refused(f"{name} is not being landed.")
        landings.cancel(landing)
        return await news(landing)

    @routes.get("/agents/<name>/conflicts", Scope.OPERATOR)
    async def conflicts(name: str) -> AgentDiff:
        """Both sides of each conflict with its target branch, between markers."""
        name, worktree = agents.worktree_of(name)
        with refusing(f"Cannot show the conflicts of {name}"):
            work, landing = await agents.work(name, Part()), landings.of(worktree.id)
            tip = work and await work.git.tip_of(landing.into if landing else worktree.target)
            if not (work and tip):
                return AgentDiff(await patches.diff(None))
            target = await work.git.tree_of(tip)
            tree, paths = await work.onto(work.git, target)
            marked = Work(work.git, target, tree) if paths else None
            return AgentDiff(
                await patches.diff(marked, [f":(literal){path}" for path in paths[:100]])
            )

    return routes
