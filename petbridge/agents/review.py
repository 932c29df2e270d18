"""An agent's review: comments are kept in a private file until they are sent, as one turn."""

import hashlib
import posixpath
import secrets
from collections.abc import Collection, Sequence
from functools import partial

import msgspec
import trio
from msgspec.structs import asdict, replace

from ding.errors import UserError
from ding.files import write_atomically
from ding.paths import private_folder
from ding.text import shorten
from petbridge.agents.directory import Named
from petbridge.core import comments
from petbridge.core.comments import MAX_COMMENTS, MAX_QUOTE, Comment, Remark
from petbridge.core.turns import Turn
from petbridge.flow.context import Context
from petbridge.turns.service import Deliveries
from petbridge.witness.record import AgentRecord
from petbridge.work.git import GitError
from petbridge.work.reading import Work

_MAX_FILE_BYTES = 32 << 20


class Reviews:
    def __init__(self, context: Context, deliveries: Deliveries) -> None:
        self._folder, self._table = context.home / "reviews", context.turns
        self._deliveries = deliveries
        self._lock = trio.StrictFIFOLock()

    async def kept(self, named: Named) -> list[Comment]:
        try:
            data = await trio.Path(self._folder / f"{named.id}.json").read_bytes()
        except FileNotFoundError:
            return []
        kept = msgspec.json.decode(data, type=list[Comment])
        # The hub may have been killed after it queued the comments' turn, but before it erased
        # them.
        return [] if self._table.get(_turn_id(kept)) else kept

    async def add(self, named: Named, new: Sequence[Comment]) -> list[Comment]:
        """Add all the comments or none, and return all that are kept. A retry adds nothing."""
        async with self._lock:
            kept = await self.kept(named)
            known = {replace(each, id="") for each in kept}
            kept += [each for each in new if replace(each, id="") not in known]
            if len(kept) > MAX_COMMENTS:
                raise UserError(f"A review has at most {MAX_COMMENTS} comments. Send or drop some.")
            return await self._keep(named, kept)

    async def drop(self, named: Named, ids: Collection[str]) -> list[Comment]:
        async with self._lock:
            kept = await self.kept(named)
            if unknown := set(ids) - {each.id for each in kept}:
                raise UserError(f"{named.name} has no comment {shorten(min(unknown), 20)!r}.")
            return await self._keep(named, [each for each in kept if each.id not in ids])

    async def send(
        self, named: Named, record: AgentRecord, through: int | None
    ) -> tuple[Turn, int]:
        """Send the kept comments as one prompt. Returns its turn, and the number of comments."""
        async with self._lock:
            if not (kept := await self.kept(named)):
                raise UserError(
                    f"There is no comment for {named.name}. Add one with --on FILE:LINE TEXT, or "
                    "mark its work as reviewed with --ok."
                )
            # Chosen first, since the turn that the comments begin may end before this returns.
            through = self._last_ended(named) if through is None else through
            turn = await self._deliveries.prompt(
                record.key, comments.as_prompt(kept), _turn_id(kept)
            )
            self.mark(named, through)
            await self._keep(named, [])
        return turn, len(kept)

    def mark(self, named: Named, through: int | None) -> int:
        """Mark the work as reviewed up to turn `through`, or else the last turn that has ended.

        Returns that turn's number, or 0.
        """
        through = self._last_ended(named) if through is None else through
        if turn := self._table.numbered(named.id, through):
            self._table.save(replace(turn, is_reviewed=True))
        return turn.number if turn else 0

    def _last_ended(self, named: Named) -> int:
        latest = self._table.latest(named.id)
        return latest.number - (not latest.ended) if latest else 0

    async def _keep(self, named: Named, kept: list[Comment]) -> list[Comment]:
        file = private_folder(self._folder) / f"{named.id}.json"
        write = partial(write_atomically, file, msgspec.json.encode(kept), durable=True)
        await trio.to_thread.run_sync(write if kept else partial(file.unlink, missing_ok=True))
        return kept


async def quoted(work: Work, remark: Remark, by: str = "") -> Comment:
    """Returns a comment that quotes the remark's line. Raises UserError if the line is missing."""
    if not remark.text.strip():
        raise UserError("A comment needs some text.")
    comment = Comment(id=secrets.token_hex(3), by=by, **asdict(remark))
    if not remark.path:
        return comment
    path = posixpath.normpath(remark.path)
    for removed in (True,) if remark.removed else (False, True):
        if (lines := await _lines(work, work.before if removed else work.after, path)) is not None:
            if not 1 <= remark.line <= len(lines):
                raise UserError(
                    f"{path} has {len(lines)} lines, so there is no line {remark.line}."
                )
            return replace(
                comment, path=path, removed=removed, quote=lines[remark.line - 1][:MAX_QUOTE]
            )
    raise UserError(
        f"There is no file {shorten(path, 200)}. Give its path from the top of the repository."
    )


async def _lines(work: Work, tree: str, path: str) -> list[str] | None:
    try:
        if int(await work.git.line("cat-file", "-s", f"{tree}:{path}")) > _MAX_FILE_BYTES:
            raise UserError(f"{path} is over {_MAX_FILE_BYTES >> 20} MiB, so it cannot be quoted.")
        content = await work.git.run("cat-file", "blob", f"{tree}:{path}")
    except GitError:
        return None
    text = content.encode(errors="surrogateescape").decode("utf-8-sig", "replace")
    return [line.removesuffix("\r") for line in text.removesuffix("\n").split("\n")] if text else []


def _turn_id(kept: Sequence[Comment]) -> str:
    return "review-" + hashlib.sha256(" ".join(each.id for each in kept).encode()).hexdigest()[:20]
