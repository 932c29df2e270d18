"""Choosing a forge's program, and reading what it says of a pull request."""

import json
import os

import pytest

from ding.errors import UserError
from petbridge.core.agents import PullRequest
from petbridge.work import forges
from petbridge.work.landing import as_user
from tests.support.delegation import git, repository
from tests.support.worktrees import write

URL = "https://forge.example/shop/1"


def answering(kind, *answers):
    """A forge whose program prints each of `answers` in turn."""
    forge, left = kind(None, "origin"), iter(answers)

    async def run(*_):
        return json.dumps(next(left)).encode()

    forge.run = run
    return forge


@pytest.mark.parametrize(
    ("state", "checks", "expected"),
    [
        ("OPEN", [], ("open", "")),
        ("OPEN", [{"conclusion": "SUCCESS"}, {"state": "FAILURE"}], ("open", "failed")),
        ("CLOSED", [{"conclusion": "SUCCESS"}, {"conclusion": ""}], ("closed", "pending")),
        ("MERGED", [{"conclusion": "SKIPPED"}, {"state": "SUCCESS"}], ("merged", "passed")),
    ],
)
async def test_checks_have_passed_only_once_all_have(state, checks, expected):
    forge = answering(forges.GitHub, [{"url": URL, "state": state, "statusCheckRollup": checks}])
    assert await forge.find("own") == PullRequest(URL, *expected)


async def test_a_merge_request_with_no_pipeline_has_no_checks():
    forge = answering(forges.GitLab, [{"iid": 1}], {"web_url": URL, "state": "opened"})
    assert await forge.find("own") == PullRequest(URL, "open", "")


@pytest.mark.parametrize(("is_merged", "state"), [(True, "merged"), (False, "closed")])
async def test_gitea_tells_a_merged_pull_request_from_a_closed_one(is_merged, state):
    own = {"head": {"ref": "own"}, "html_url": URL, "state": "closed", "merged": is_merged}
    forge = answering(forges.Gitea, [{"head": {"ref": "another"}}, own], {})
    assert await forge.find("own") == PullRequest(URL, state, "")


async def test_a_link_that_is_not_for_the_web_is_refused():
    with pytest.raises(UserError, match="no usable link"):
        await answering(forges.GitHub, [{"url": "javascript:go()"}]).find("own")


async def test_the_program_goes_by_the_remote_that_the_branch_tracks(tmp_path):
    write(programs := tmp_path / "bin", dict.fromkeys(("gh", "glab", "tea"), ""))
    for program in programs.iterdir():
        program.chmod(0o755)
    repository(tmp_path)
    user = as_user(str(tmp_path), {"PATH": f"{programs}:{os.environ['PATH']}"})
    for remote, program in {"origin": "tea", "github": "gh", "gitlab": "glab"}.items():
        git(tmp_path, "remote", "add", remote, f"https://{remote}.example/shop")
        git(tmp_path, "config", "branch.main.remote", remote)
        forge = await forges.of(tmp_path, user, str(tmp_path), "main")
        assert (forge.remote, forge.program) == (remote, program)
