"""`review --by` changes no file, whatever its worker may do in a task."""

import pytest

from ding.errors import UserError
from petbridge.agents import reviewer
from petbridge.settings.workers import Worker
from tests.support.worktrees import Pair, write


async def recorded_by(tmp_path, vendor, script):
    """What a stand-in for the vendor's program prints before it exits."""
    pair, program = await Pair(tmp_path).open(), tmp_path / "program"
    write(pair.theirs, {"new": "n\n"})
    program.write_text(f"#!/bin/sh\nexec 3> {tmp_path}/seen\n{script} >&3\n")
    program.chmod(0o755)
    worker = Worker(name=vendor, command=(str(program),), permissions="allow")
    work = await pair.worktrees.work(pair.worktree, "t")
    with pytest.raises(UserError, match="could not review"):
        await reviewer.findings(worker, work, str(pair.theirs))
    return (tmp_path / "seen").read_text()


async def test_claude_code_reviews_with_no_tools(tmp_path):
    flags = await recorded_by(tmp_path, "claude-code", 'echo "$@"')
    assert {"--tools=", "--strict-mcp-config"} <= {*flags.split()}


async def test_codex_reviews_in_a_read_only_sandbox(tmp_path):
    greet = r"""sed -u 's/.*"id": *\([0-9]*\).*/{"id":\1,"result":{}}/;q'"""
    assert '"read-only"' in await recorded_by(tmp_path, "codex", f"{greet}; head -n 2")


async def test_a_worker_that_is_allowed_everything_must_ask_in_a_review(tmp_path):
    assert '"edit*": "ask"' in await recorded_by(
        tmp_path, "opencode", "printenv OPENCODE_PERMISSION"
    )
