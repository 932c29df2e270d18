"""`review --by`: another vendor reads a diff, in an empty folder, with every request refused."""

import secrets
import tempfile
from contextlib import suppress
from typing import Any

import trio

from ding.errors import UserError
from ding.family import Family
from petbridge.agents.review import quoted
from petbridge.connectors.workers.driver import Listener
from petbridge.connectors.workers.types import Failed, Reply, WorkerQuestion
from petbridge.core import comments
from petbridge.core.comments import Comment, Remark
from petbridge.settings.workers import Worker
from petbridge.tasks.process import MARK_VARIABLE, WorkerProcess
from petbridge.tasks.workers import kind_of
from petbridge.work import patches
from petbridge.work.reading import Work

MAX_PATCH_CHARS = 400_000
SECONDS = 900
_NO = Reply(False, reason="This is a review. Use only the diff that you were given.")


class _Reader(Listener):
    def __init__(self) -> None:
        self.reply = ""

    def say(self, text: str) -> None:
        self.reply = (self.reply + text)[-MAX_PATCH_CHARS:]

    def tool(self, name: str, title: str, status: str = "") -> None:
        self.reply = ""

    async def permit(self, tool: str, input: Any, reason: str = "", cwd: str = "") -> Reply:
        return _NO

    async def ask(self, questions: list[WorkerQuestion]) -> Reply:
        return _NO


async def findings(worker: Worker, work: Work, folder: str) -> list[Comment]:
    """Have `worker` review the diff, and return its comments. Raises UserError."""
    diff = await patches.diff(work)
    if not diff.files:
        raise UserError("There are no changes to review.")
    if len(diff.patch) > MAX_PATCH_CHARS:
        raise UserError(f"The diff is over {MAX_PATCH_CHARS:,} characters. Add --new or --turn N.")
    found = []
    for remark in comments.findings_in(
        await _ask(worker, comments.request_for_review(diff.patch, folder))
    ):
        with suppress(UserError):
            found.append(await quoted(work, remark, worker.name))
            continue
        # The reviewer named a line that does not exist, but its remark may still be right.
        text = f"{remark.path}:{remark.line}: {remark.text}"[: comments.MAX_TEXT]
        found.append(await quoted(work, Remark(text=text), worker.name))
    return found


async def _ask(worker: Worker, prompt: str) -> str:
    reader = _Reader()
    driver = kind_of(worker).driver.read_only(worker, reader)
    process = WorkerProcess(driver)

    async def talk(_: Family) -> None:
        with trio.move_on_after(SECONDS):
            await process.driver.open(folder)
            return await process.turn(prompt)
        raise Failed("timeout", f"It took over {SECONDS // 60} minutes.")

    with tempfile.TemporaryDirectory(prefix="petbridge-review-") as folder:
        # Run it as a task's worker, so that its hooks do not list it as an agent.
        env = {"PETBRIDGE_TASK": "review", MARK_VARIABLE: secrets.token_hex(8)}
        await process.run(folder, env, talk)
    if process.failure:
        raise UserError(f"{worker.name} could not review it: {process.failure.message}")
    return reader.reply
