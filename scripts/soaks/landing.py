"""Landings with the hub killed, while the user commits to the branch and edits its checkout.

Every edit is a file that nothing else touches. The branch may move only to a tree that passed the
check, and no commit or edit may be lost.
"""

import argparse
import contextlib
import random
import subprocess
import sys
import time
from collections import Counter

from scripts.soaks.counts import report
from tests.support.machine import Machine
from tests.support.shop import Shop
from tests.support.small_claude import SmallClaude
from tests.support.waiting import wait_until
from tests.support.worktrees import commit, write

NAMES = ("api", "web")


class Play:
    def __init__(self, machine, seed):
        self.shop, self.random = Shop(machine, SmallClaude(machine)), random.Random(seed)
        self.done, self.serial, self.seconds = Counter(), 0, 1.0
        self.passed = machine.root / "passed"
        self.passed.touch()
        record = f"git rev-parse HEAD^{{tree}} >> {self.passed}"
        self.shop.run("project", "--check", f"test ! -e bad && {record}")
        self.folders = {name: self.shop.start(name) for name in NAMES}
        # The files that the branch must have, and those that are the user's and not committed.
        self.committed, self.drafts = set(), set()
        self.pending = {name: set() for name in NAMES}

    def new_file(self, folder):
        self.serial += 1
        write(folder, {(name := f"f{self.serial}"): name})
        return name

    def user_commits(self):
        """It fails if a landing has the index or moves the branch just then, as it may for them."""
        name = self.new_file(self.shop.top)
        try:
            self.shop.git("add", name)
            self.shop.git("commit", "--message=mine", "--only", name)
        except subprocess.CalledProcessError:
            self.drafts.add(name)
        else:
            self.committed.add(name)
            self.done["commits by the user"] += 1

    def step(self):
        shop, dice = self.shop, self.random
        is_bad = {name: dice.random() < 0.2 for name in NAMES}
        for name, folder in self.folders.items():
            self.pending[name].add(self.new_file(folder))
            (folder / "bad").touch() if is_bad[name] else (folder / "bad").unlink(missing_ok=True)
            if dice.random() < 0.4:
                commit(folder)
        started = time.monotonic()
        for name in NAMES:
            shop.hub.post(f"/agents/{name}/land", {})
        is_killed = self.done["landings"] and dice.random() < 0.85
        time.sleep(dice.uniform(0, self.seconds))
        self.drafts.add(self.new_file(shop.top))
        if dice.random() < 0.4:
            self.user_commits()
        if is_killed and not all(self.landing(name)["done"] for name in NAMES):
            assert "Traceback" not in shop.hub.output(), shop.hub.output()
            self.done["kills"] += 1
            shop.restart_hub()
        for name in NAMES:
            wait_until(lambda: self.landing(name)["done"])  # noqa: B023
            assert (self.landing(name)["step"] == "landed") != is_bad[name], self.landing(name)
            self.done["landings"] += 1
            if not is_bad[name]:
                self.committed |= self.pending[name]
        self.seconds = self.seconds if is_killed else time.monotonic() - started
        self.check()

    def landing(self, name):
        return self.shop.hub.get(f"/agents/{name}/landing", wait=0)

    def check(self):
        git, passed = self.shop.git, self.passed.read_text().split()
        for line in git("reflog", "--format=%T %gs", "main").splitlines():
            assert "petbridge land" not in line or line.split()[0] in passed, f"unchecked: {line}"
        on_branch = {name for name in git("ls-tree", "--name-only", "main").split() if "f" in name}
        assert on_branch == self.committed, f"the branch differs in {on_branch ^ self.committed}"
        changed = {line[3:] for line in git("status", "--short", "--branch").splitlines()[1:]}
        assert changed == self.drafts, f"the checkout differs in {changed ^ self.drafts}"
        for name, folder in self.folders.items():
            assert all((folder / file).exists() for file in self.pending[name]), f"{name} lost work"
        assert len(git("worktree", "list").splitlines()) == 1 + len(NAMES), "a scratch is left"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options, done, faults = parser.parse_args(), Counter(), []
    for seed, first in enumerate(range(0, options.kills, 20), options.seed):
        with contextlib.closing(Machine()) as machine:
            play = Play(machine, seed)
            try:
                while play.done["kills"] < min(20, options.kills - first):
                    play.step()
            except AssertionError as fault:
                faults.append(f"seed {seed}: {fault}")
                print(faults[-1], file=sys.stderr)
            done += play.done
    report(done, faults)


if __name__ == "__main__":
    main()
