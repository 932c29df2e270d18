"""Making a worktree of a large repository, beside `git worktree add`, and how the hub answers.

scripts/bench worktrees [FILES]
"""

import contextlib
import os
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.delegation import git
from tests.support.machine import PETBRIDGE, Machine
from tests.support.small_claude import SmallClaude

ROUNDS = 5


def make_repository(folder, count):
    git(folder, "init", "--initial-branch=main")
    lines = ["commit refs/heads/main", "committer t <t@example.com> 0 +0000", "data 0"]
    for number in range(count):
        text = f"file {number}\n" * 20
        lines += [f"M 644 inline d{number // 100}/f{number}", f"data {len(text)}", text]
    stream = "\n".join(lines).encode()
    subprocess.run(["git", "-C", folder, "fast-import", "--quiet"], input=stream, check=True)
    git(folder, "reset", "--hard")


def timed(machine, hub, *command):
    """Its seconds, and the milliseconds of the slowest `/health` meanwhile."""
    os.sync()
    started, answers = time.perf_counter(), []
    process = machine.spawn(*command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    with ThreadPoolExecutor(1) as pool:
        ended = pool.submit(lambda: (process.wait(), time.perf_counter()))
        while not ended.done():
            asked = time.perf_counter()
            hub.get("/health")
            answers.append(time.perf_counter() - asked)
            time.sleep(0.05)
    status, at = ended.result()
    assert status == 0, command
    return at - started, max(answers) * 1000


def measure(machine):
    SmallClaude(machine)
    hub, rows = machine.start_hub(), defaultdict(list)

    def run(name, *command):
        rows[name].append(timed(machine, hub, *command))

    for number in range(ROUNDS):
        plain, name = machine.root / "plain", f"w{number}"
        run("`git worktree add`", "git", "worktree", "add", "-b", name, plain)
        git(machine.project, "worktree", "remove", plain)
        start = (PETBRIDGE, "start", "claude", "-d", "--name")
        run("`start`, with no worktree", *start, "plain")
        machine.run("stop", "plain")
        run("`start --worktree`", *start, name, "--worktree")
        Path(next(machine.state.glob(f"worktrees/{name}-*")), "new").write_text(name)
        run("`diff`", PETBRIDGE, "diff", name)
        machine.run("stop", name)
        run("`merge`, with the removal", PETBRIDGE, "merge", name)
        (machine.project / "new").unlink()
    return rows


if __name__ == "__main__":
    with contextlib.closing(Machine()) as machine:
        make_repository(machine.project, int(sys.argv[1]) if sys.argv[1:] else 100_000)
        measured = measure(machine)
    print("| Command | Median, s | Range, s | Slowest answer of the hub, ms |")
    print("| --- | --- | --- | --- |")
    for name, runs in measured.items():
        seconds, answers = zip(*runs, strict=True)
        spread = f"{min(seconds):.1f} to {max(seconds):.1f}"
        print(f"| {name} | {statistics.median(seconds):.1f} | {spread} | {max(answers):.0f} |")
