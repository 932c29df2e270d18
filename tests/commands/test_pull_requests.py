"""`land --pr`, against a real Gitea, and against stand-ins for `gh` and `glab`."""

import json
import subprocess

import pytest

from tests.support.delegation import git
from tests.support.gitea import Gitea
from tests.support.waiting import wait_until
from tests.support.worktrees import commit, write

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]


def test_it_opens_one_on_gitea_updates_it_and_tells_once_of_a_failed_check(shop, machine):
    gitea, before = Gitea(machine), shop.git("rev-parse", "main")
    shop.start("api")
    shop.turn("api", "echo 1 > new")
    assert "has no remote" in shop.refusal("land", "api", "--pr")
    shop.git("remote", "add", "origin", gitea.remote)
    assert "tea login add" in shop.refusal("land", "api", "--pr")
    gitea.sign_in()
    assert "not found" in shop.refusal("land", "api", "--pr", "-m", "Add new")
    subprocess.run(
        ["git", "push", "-q", "origin", "main"], cwd=shop.top, env=machine.env, check=True
    )
    # Gitea takes a push in through a queue, and an empty repository has no pull requests.
    wait_until(lambda: not gitea.api("GET", "/repos/tester/shop")["empty"])
    assert "Opened http" in shop.run("land", "api", "--pr", "-m", "Add new").stdout
    shop.turn("api", "echo 2 >> new")
    assert "Updated http" in shop.run("land", "api", "--pr").stdout
    [pull] = gitea.api("GET", "/repos/tester/shop/pulls")
    assert (pull["title"], shop.git("rev-parse", "main")) == ("Add new", before)

    head = shop.git("rev-parse", shop.agent("api")["branch"])
    wait_until(lambda: gitea.api("GET", "/repos/tester/shop/pulls/1")["head"]["sha"] == head)
    gitea.api("POST", f"/repos/tester/shop/statuses/{head}", state="failure", context="ci")
    for _ in range(2):
        shop.restart_hub()
        shop.shows(
            "api", pullRequest={"url": pull["html_url"], "state": "open", "checks": "failed"}
        )
        assert (
            len(wait_until(lambda: [words for words in shop.told() if "has failed" in words])) == 1
        )


URL = "https://forge.example/shop/1"
STAND_INS = {
    "gh": {"list": [{"url": URL, "state": "OPEN", "statusCheckRollup": [{"conclusion": ""}]}]},
    "glab": {
        "list": [{"iid": 1}],
        "view": {"web_url": URL, "state": "opened", "head_pipeline": {"status": "running"}},
    },
}


def add_forge(shop, program):
    """Returns its repository."""
    machine = shop.machine
    remote = machine.root / {"gh": "github.git", "glab": "gitlab.git"}[program]
    git(machine.root, "clone", "--bare", shop.top, remote)
    shop.git("remote", "add", "origin", remote)
    answers = {f"{verb}.json": json.dumps(each) for verb, each in STAND_INS[program].items()}
    script = 'cd; [ $2 = create ] && exec touch made; [ -e made ] && exec cat "$2.json"; echo []'
    write(machine.home, answers)
    write(machine.root / "bin", {program: f"#!/bin/sh\n{script}\n"})
    (machine.root / "bin" / program).chmod(0o755)
    return remote


@pytest.mark.parametrize("program", STAND_INS)
def test_it_never_forces_over_someone_elses_commit(shop, program):
    remote = add_forge(shop, program)
    shop.start("api")
    shop.turn("api", "echo 1 > new")
    assert f"Opened {URL}" in shop.run("land", "api", "--pr").stdout
    shop.shows("api", pullRequest={"url": URL, "state": "open", "checks": "pending"})

    branch = shop.agent("api")["branch"]
    theirs = git(remote, "commit-tree", "-p", branch, "-m", "theirs", f"{branch}^{{tree}}").strip()
    git(remote, "update-ref", f"refs/heads/{branch}", theirs)
    shop.turn("api", "echo 2 >> new")
    assert "Cannot land api" in shop.refusal("land", "api", "--pr")
    assert git(remote, "rev-parse", branch).strip() == theirs


def test_it_does_not_publish_what_was_dropped_from_the_target(shop):
    remote = add_forge(shop, "gh")
    write(shop.top, {"secret": "dropped later"})
    commit(shop.top)
    folder = shop.start("api")
    shop.git("reset", "--hard", "HEAD^")
    for round, word in enumerate(("Opened", "Updated")):
        write(folder, {"own": str(round)})
        assert word in shop.run("land", "api", "--pr").stdout
        branch = shop.agent("api")["branch"]
        assert git(remote, "show", f"{branch}:own") == str(round)
        assert "secret" not in git(remote, "log", "--name-only", branch)
