"""An agent's changes: all of them, one turn's, or what is new since its last review."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from math import inf
from typing import Annotated

from msgspec import Meta, Struct

from ding.errors import UserError
from petbridge.agents.checkpointing import Checkpointing
from petbridge.agents.directory import Directory, Named
from petbridge.connectors.archives import is_called
from petbridge.core.access import refused
from petbridge.core.times import iso
from petbridge.core.turns import Turn
from petbridge.core.usage import Hit
from petbridge.flow.context import Context
from petbridge.work import turn_work
from petbridge.work.git import Git, GitError, printable
from petbridge.work.reading import Work
from petbridge.work.wording import some_of

# Only this many of the latest turns are read, so that one diff runs git a bounded number of times.
MAX_TURNS = 500

# A turn's number, or `last`.
TurnName = Annotated[str, Meta(pattern=r"^(?:[0-9]{1,9}|last|)$")]


class Part(Struct, kw_only=True):
    turn: TurnName = ""
    # Only the turns since the agent's last review.
    new: bool = False


class TurnChanges:
    def __init__(self, context: Context, directory: Directory, checkpoints: Checkpointing) -> None:
        self._table, self._worktrees = context.turns, context.worktrees
        self._directory, self._checkpoints = directory, checkpoints

    def turns_of(self, named: Named) -> list[Turn]:
        """Returns the agent's latest turns, up to MAX_TURNS, oldest first."""
        latest = self._table.latest(named.id) if named.id else None
        return self._table.begun(named.id, max(0, latest.number - MAX_TURNS)) if latest else []

    def numbered(self, named: Named, which: str) -> Turn:
        latest = self._table.latest(named.id) if named.id else None
        if latest is None:
            raise refused(f"{named.name} has had no turn that petbridge saw.")
        if turn := latest if which == "last" else self._table.numbered(named.id, int(which)):
            return turn
        raise UserError(f"{named.name} has no turn {which}. Its last is {latest.number}.")

    async def work(self, named: Named, part: Part, *, is_current: bool = True) -> Work | None:
        """Returns the changes that `part` asks for, or None if there are none.

        A diff of several turns ends at the current files if `is_current`, or else at the last
        checkpoint. Raises Refusal, GitError and OSError.
        """
        if part.turn and part.new:
            raise UserError("Ask for one turn or for what is new, not both.")
        turns = [self.numbered(named, part.turn)] if part.turn else self.turns_of(named)
        if part.new:
            reviewed = max((turn.number for turn in turns if turn.is_reviewed), default=0)
            turns = [turn for turn in turns if turn.number > reviewed]
        usable = [turn for turn in turns if turn.before and not turn.no_checkpoint]
        if not usable:
            if turns and (why := turns[-1].no_checkpoint):
                raise refused(
                    f"There is no diff of turn {turns[-1].number} of {named.name}: {why}."
                )
            if not named.is_task:
                await self._checkpoints.require_repository(named.name, named.folder)
            return None
        usable = [turn for turn in usable if turn.checkout == usable[-1].checkout]
        async with self._checkpoints.using(usable[-1].checkout) as store:
            last = usable[-1].afterwards
            if not (part.turn and last) and store.git.top == usable[-1].checkout:
                last = (await store.take()).checkpoint if is_current else await store.last()
            if (end := last) is None:
                return None
            spans = [(turn.before, turn.afterwards or end) for turn in usable if turn.before]
            changing = [(one, other) for one, other in spans if one.tree != other.tree]
            work = await turn_work.work_of(store, changing, end)
        through = max((turn.number for turn in turns if turn.ended), default=0)
        return work._replace(
            notes=[*work.notes, *self.notes(named, turns, usable)], through=through
        )

    async def of_file(self, path: str, project: str, since: float) -> list[Hit]:
        """Returns the turns that changed `path`, in any checkout of `project`, newest first."""
        if project.startswith("/"):
            project = await (await Git.open(project)).project()
        by_checkout = defaultdict(list)
        for turn in self._table.with_checkpoints():
            if (
                turn.began >= since
                and turn.before
                and turn.afterwards
                and turn.before != turn.afterwards
            ):
                by_checkout[turn.checkout].append((turn, (turn.before, turn.afterwards)))
        changed: list[tuple[Turn, str]] = []
        for checkout, turns in by_checkout.items():
            with suppress(GitError):
                async with self._checkpoints.using(checkout) as store:
                    if is_called(store.project, project):
                        found = await turn_work.spans_changing(
                            store, [span for _, span in turns], path
                        )
                        changed += [
                            (turn, store.project)
                            for (turn, _), has in zip(turns, found, strict=True)
                            if has
                        ]
        changed.sort(key=lambda pair: -pair[0].began)
        return [self._hit(turn, path, own) for turn, own in changed]

    def _hit(self, turn: Turn, path: str, project: str) -> Hit:
        name, latest = self._directory.name_of(turn), self._table.latest(turn.agent) or turn
        return Hit(
            name=name,
            source=turn.source,
            conversation=turn.conversation,
            project=project,
            turn=turn.number,
            id=turn.vendor_id,
            back=latest.number - turn.number + 1,
            time=iso(turn.began),
            kind="file",
            excerpt=printable(path) + " (undone)" * bool(turn.undone),
            command=f"petbridge diff {name} --turn {turn.number} -- {shlex.quote(printable(path))}",
        )

    def notes(self, named: Named, turns: Sequence[Turn], usable: Sequence[Turn]) -> list[str]:
        notes = [turn.remark for turn in usable[-3:] if turn.remark]
        if missing := [str(turn.number) for turn in turns if turn not in usable]:
            notes.append(f"This leaves out turn {some_of(missing)}, which has no checkpoints here.")
        if others := self._sharing(usable):
            notes.append(
                f"{some_of(others)} worked in the same folder meanwhile. Those edits are here too."
            )
        if not self._worktrees.containing(usable[-1].checkout):
            notes.append(
                f"{named.name} shares your folder, so edits of yours during a turn are here too."
            )
        if len(usable) == 1 and usable[0].undone:
            notes.append("This turn has been undone.")
        if not usable[-1].ended:
            notes.append(f"Turn {usable[-1].number} is still going.")
        return list(dict.fromkeys(notes))

    def _sharing(self, own: Sequence[Turn]) -> list[str]:
        """The other agents and the tasks that worked in the same checkout at the same time."""
        others = self._table.in_checkout(own[-1].checkout, own[0].began)
        overlapping = (
            other
            for other in others
            if other.agent != own[0].agent and _overlaps(own, other.began, other.ended)
        )
        return list(dict.fromkeys(map(self._directory.name_of, overlapping)))


def _overlaps(turns: Sequence[Turn], began: float, ended: float) -> bool:
    """An end of 0 means that it is still going."""
    return any(t.began < (ended or inf) and began < (t.ended or inf) for t in turns)
