"""Pull requests, through the user's own `gh`, `glab` or `tea`.

What a forge says is untrusted. Only a link, and a word each for the state and the checks, are kept.
"""

import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar

import msgspec
import trio

from ding.errors import UserError
from ding.text import shorten
from petbridge.core.agents import PullRequest
from petbridge.work.git import Git, GitError
from petbridge.work.projects import project_at

_SECONDS = 60
_LINK = re.compile(r"https?://[!-~]{1,500}")
_FAILED = {"failure", "failed", "error", "timed_out", "cancelled", "canceled", "action_required"}
_PASSED = {"success", "neutral", "skipped", "manual"}


class Forge:
    program: ClassVar[str]
    sign_in: ClassVar[str]

    def __init__(self, user: Git, remote: str) -> None:
        self.user, self.remote = user, remote

    async def find(self, branch: str) -> PullRequest | None:
        """Returns the branch's newest pull request, or None."""
        raise NotImplementedError

    async def create(self, branch: str, into: str, title: str, body: str) -> None:
        raise NotImplementedError

    async def push(self, commit: str, branch: str, pushed_before: str) -> None:
        """Force the push, as after a rebase, only over the commit that petbridge last pushed."""
        ref = f"refs/heads/{branch}"
        try:
            await self.user.run("push", "--quiet", "--", self.remote, f"{commit}:{ref}")
        except GitError:
            if not pushed_before:
                raise
            lease = f"--force-with-lease={ref}:{pushed_before}"
            await self.user.run("push", "--quiet", lease, "--", self.remote, f"{commit}:{ref}")

    async def run(self, *arguments: str) -> bytes:
        try:
            with trio.fail_after(_SECONDS):
                done = await trio.run_process(
                    [self.program, *arguments],
                    capture_stdout=True,
                    capture_stderr=True,
                    cwd=self.user.top,
                    env=self.user.env,
                )
        except subprocess.CalledProcessError as error:
            said = shorten((error.stderr or error.stdout).decode(errors="replace"), 300)
            raise UserError(
                f"{self.program} said: {said} If it is signed out, run `{self.sign_in}`"
            ) from None
        except trio.TooSlowError:
            raise UserError(f"{self.program} took over {_SECONDS} s") from None
        return done.stdout

    async def json(self, kind: Any, *arguments: str) -> Any:
        answer = await self.run(*arguments)
        try:
            return msgspec.json.decode(answer, type=kind)
        except msgspec.DecodeError:
            # `tea api` exits 0 when the server refuses, and prints the refusal as its answer.
            said = shorten(answer.decode(errors="replace"), 300)
            raise UserError(f"{self.program} gave an unexpected answer: {said}") from None


_Rows = list[dict[str, Any]]


class GitHub(Forge):
    program, sign_in = "gh", "gh auth login"

    async def find(self, branch: str) -> PullRequest | None:
        flags = (
            f"--head={branch}",
            "--state=all",
            "--limit=1",
            "--json=url,state,statusCheckRollup",
        )
        for row in await self.json(_Rows, "pr", "list", *flags):
            checks = (
                c.get("conclusion") or c.get("state") for c in row.get("statusCheckRollup") or ()
            )
            return _pull_request(row.get("url"), row.get("state"), checks)
        return None

    async def create(self, branch: str, into: str, title: str, body: str) -> None:
        flags = (f"--head={branch}", f"--base={into}", f"--title={title}", f"--body={body}")
        await self.run("pr", "create", *flags)


class GitLab(Forge):
    program, sign_in = "glab", "glab auth login"

    async def find(self, branch: str) -> PullRequest | None:
        flags = (f"--source-branch={branch}", "--all", "--output=json")
        for row in await self.json(_Rows, "mr", "list", *flags):
            number = str(_number(row.get("iid")))
            whole = await self.json(dict[str, Any], "mr", "view", number, "--output=json")
            checks = [pipeline.get("status")] if (pipeline := whole.get("head_pipeline")) else []
            return _pull_request(whole.get("web_url"), whole.get("state"), checks)
        return None

    async def create(self, branch: str, into: str, title: str, body: str) -> None:
        ends = f"--source-branch={branch}", f"--target-branch={into}"
        await self.run("mr", "create", *ends, f"--title={title}", f"--description={body}", "--yes")


class Gitea(Forge):
    program, sign_in = "tea", "tea login add"

    async def find(self, branch: str) -> PullRequest | None:
        for row in await self.json(_Rows, *self._api("pulls?state=all&sort=recentupdate&limit=50")):
            head = row.get("head") or {}
            if branch in (head.get("ref"), head.get("label")):
                commit = re.sub(r"\W", "", str(head.get("sha")))
                status = await self.json(dict[str, Any], *self._api(f"commits/{commit}/status"))
                checks = (each.get("status") for each in status.get("statuses") or ())
                state = "merged" if row.get("merged") else row.get("state")
                return _pull_request(row.get("html_url"), state, checks)
        return None

    async def create(self, branch: str, into: str, title: str, body: str) -> None:
        flags = (f"--head={branch}", f"--base={into}", f"--title={title}", f"--description={body}")
        await self.run("pr", "create", f"--remote={self.remote}", *flags)

    def _api(self, path: str) -> tuple[str, ...]:
        return "api", f"--remote={self.remote}", "/repos/{owner}/{repo}/" + path


_KINDS = {kind.program: kind for kind in (Gitea, GitHub, GitLab)}


async def of(home: Path, user: Git, project: str, branch: str) -> Forge:
    """Returns the forge of the remote that `branch` tracks. Raises UserError."""
    remotes = (await user.run("remote")).split()
    wanted = (await user.ask("config", f"branch.{branch}.remote"), "origin", *remotes[:1])
    if not (remote := next((name for name in wanted if name in remotes), None)):
        raise UserError("the repository has no remote. Add one with `git remote add origin URL`")
    url = await user.line("config", f"remote.{remote}.url")
    by_name = "gh" if "github" in url else "glab" if "gitlab" in url else ""
    programs = [(await project_at(home, project)).forge or by_name]
    programs = programs if programs[0] else list(_KINDS)
    for program in programs:
        if shutil.which(program, path=user.env.get("PATH")):
            return _KINDS[program](user, remote)
    raise UserError(f"a pull request needs {' or '.join(programs)}. Install it, and sign in")


def _pull_request(url: object, state: object, checks: Iterable[object]) -> PullRequest:
    if not (isinstance(url, str) and _LINK.fullmatch(url)):
        raise UserError("the forge gave no usable link for the pull request")
    words, known = {str(each).lower() for each in checks}, str(state).lower()
    verdict = "failed" if words & _FAILED else "pending" if words - _PASSED else "passed"
    return PullRequest(
        url, known if known in ("merged", "closed") else "open", verdict if words else ""
    )


def _number(value: object) -> int:
    return value if isinstance(value, int) else 0
