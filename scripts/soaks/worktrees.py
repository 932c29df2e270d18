"""Random edits, commits, merges, discards and resumes against real git, with the hub killed.

Every edit is a line that occurs nowhere else. No line may be lost unless it was forced away, none
may arrive twice, and a merge arrives whole or not at all.
"""

import argparse
import contextlib
import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

from scripts.soaks.counts import report
from tests.support.delegation import git, repository
from tests.support.machine import Machine
from tests.support.small_claude import SmallClaude
from tests.support.worktrees import files_in, write

SHARED = ("one", "two", "deep/three")
# The agent writes above this and the user below, so that git can merge the two.
MIDDLE = "".join(f"middle {number}\n" for number in range(8))


def lines_in(folder):
    texts = (content.decode() for content, _ in files_in(folder).values())
    return Counter(line for text in texts for line in text.split("\n") if line.startswith("#"))


class Play:
    def __init__(self, machine, seed):
        self.machine, self.random, self.mine = machine, random.Random(seed), machine.project
        self.done, self.serial, self.seconds = Counter(), 0, {}
        # Lines that the user's folder must have, that only the worktree has, and that git ignores.
        self.arrived, self.pending, self.ignored = set(), set(), set()
        write(self.mine, dict.fromkeys(SHARED, MIDDLE) | {".gitignore": "*.log\n"})
        repository(self.mine)
        git(self.mine, "branch", "--move", "main")
        SmallClaude(machine)
        self.hub = machine.start_hub()
        self.theirs = Path(machine.json("start", "claude", "--name=w", "--worktree")["cwd"])
        machine.run("prompt", "w", "hello", "--wait")

    def step(self):
        if self.theirs.exists():
            for _ in range(self.random.randrange(5)):
                self.random.choice(AGENT_MOVES)(self)
        for _ in range(self.random.randrange(3)):
            self.random.choice(USER_MOVES)(self)
        if not self.theirs.exists():
            return self.call("resume", env=self.machine.env)
        if self.random.random() < 0.5:
            self.hub.socket.post("/agents/w/stop")
        verb = self.random.choice(["merge"] * 4 + ["discard", "resume"])
        if verb == "resume":
            return self.call(verb, env=self.machine.env)
        return self.call(verb, force=self.random.random() < 0.4)

    def line(self):
        self.serial += 1
        return f"#{self.serial}"

    def agent_edits(self):
        file, line = self.theirs / self.random.choice(SHARED), self.line()
        file.write_text(file.read_text().replace(MIDDLE, f"{line}\n{MIDDLE}"))
        self.pending.add(line)

    def agent_adds_files(self):
        for _ in range(self.random.choice([1, 1, 20])):
            line = self.line()
            write(self.theirs, {f"new/{self.serial % 3}/{self.serial}": f"{line}\n"})
            self.pending.add(line)

    def agent_writes_an_ignored_file(self):
        line = self.line()
        write(self.theirs, {f"{self.serial}.log": f"{line}\n", "__pycache__/x.pyc": "cache"})
        self.ignored.add(line)

    def agent_commits(self):
        commit_all(self.theirs)

    def agent_catches_up(self):
        commit_all(self.mine)
        commit_all(self.theirs)
        # It resolves a conflict by keeping the lines of both sides.
        write(self.machine.root, {"union": "* merge=union\n"})
        git(self.theirs, "-c", f"core.attributesFile={self.machine.root}/union", "merge", "main")

    def user_edits(self):
        line = self.line()
        with (self.mine / self.random.choice(SHARED)).open("a") as file:
            print(line, file=file)
        self.arrived.add(line)

    def user_rejects_files(self):
        files = sorted(self.mine.glob("new/*/*"))
        for file in self.random.sample(files, len(files) // 2):
            self.arrived.remove(file.read_text().strip())
            file.unlink()

    def user_commits(self):
        commit_all(self.mine)

    def user_collects_garbage(self):
        if self.random.random() < 0.2:
            git(self.mine, "gc", "--quiet", "--prune=now")

    def call(self, verb, **body):
        """Most calls are cut short by a kill, at a random moment of the time that they take."""
        usual, started = self.seconds.get(verb), time.monotonic()
        is_killed = usual and self.random.random() < 0.75
        with ThreadPoolExecutor(1) as pool:
            asked = pool.submit(self.hub.socket.post, f"/agents/w/{verb}", json=body)
            time.sleep(self.random.uniform(0, usual or 0))
            if self.random.random() < 0.4:
                self.user_edits()
            if is_killed := is_killed and not asked.done():
                self.hub.kill()
            reply = {}
            with contextlib.suppress(httpx.TransportError):
                reply = asked.result().json()
        self.done[f"{verb}s"] += 1
        if is_killed:
            assert "Traceback" not in self.hub.output(), self.hub.output()
            self.hub = self.machine.start_hub()
            self.done["kills"] += 1
            self.done[f"kills during a {verb}"] += 1
        elif reply["ok"]:
            self.seconds[verb] = min(time.monotonic() - started, 2)
        else:
            assert any(why in reply["message"] for why in FAIR_REFUSALS), reply
        # This waits for the lock, and so for the hub to finish what the last one began.
        self.hub.socket.get("/agents/w/diff")
        self.check(verb, body.get("force"), reply)

    def check(self, verb, is_forced, reply):
        mine, theirs = lines_in(self.mine), lines_in(self.theirs)
        if verb == "merge" and (reply.get("ok") or self.pending & {*mine}):
            self.arrived |= self.pending
            self.pending = set()
        if is_forced and not self.theirs.exists():
            self.ignored = set()
            self.pending = self.pending if verb == "merge" else set()
        wrong = (mine - Counter(self.arrived), Counter(self.arrived) - mine)
        assert wrong == ({}, {}), f"after {verb}, too many and too few: {wrong}"
        assert not (lost := (self.pending | self.ignored) - {*theirs}), f"{verb} lost {lost}"
        assert not list(self.mine.glob(".petbridge*"))
        assert self.theirs.exists() == ("petbridge" in git(self.mine, "branch"))


AGENT_MOVES = (
    *(Play.agent_edits, Play.agent_adds_files) * 3,
    *(Play.agent_writes_an_ignored_file, Play.agent_commits, Play.agent_catches_up),
)
USER_MOVES = (
    Play.user_edits,
    Play.user_rejects_files,
    Play.user_commits,
    Play.user_collects_garbage,
)
FAIR_REFUSALS = ("still runs in", "is not merged", "is still running", "is already running")


def commit_all(folder):
    git(folder, "add", "--all", "--", ":(exclude)__pycache__")
    git(folder, "commit", "--allow-empty", "--message", "more")


def soak(machine, kills, seed):
    """Counts what it did. Raises AssertionError at the first fault."""
    play = Play(machine, seed)
    while play.done["kills"] < kills:
        play.step()
    return play.done


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options, done, faults = parser.parse_args(), Counter(), []
    # A new repository for each 25 kills, so that a fault is quick to play again by its seed.
    for seed, first in enumerate(range(0, options.kills, 25), options.seed):
        with contextlib.closing(Machine()) as machine:
            try:
                done += soak(machine, min(25, options.kills - first), seed)
            except AssertionError as fault:
                faults.append(f"seed {seed}: {fault}")
                print(faults[-1], file=sys.stderr)
    report(done, faults)


if __name__ == "__main__":
    main()
