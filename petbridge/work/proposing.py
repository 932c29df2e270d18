"""`land --pr`: pushing a worktree's branch, and opening or updating its pull request."""

from functools import partial

from msgspec.structs import replace

from petbridge.core.landings import Landing
from petbridge.work import forges, landing
from petbridge.work.git import Git, GitError, printable
from petbridge.work.ledger import Ledger
from petbridge.work.progress import Progress
from petbridge.work.reading import Work

_MOST_SUBJECTS = 100


async def propose(
    ledger: Ledger, asked: Landing, user: Git, work: Work, ends: tuple[str, str], progress: Progress
) -> str:
    """Returns a sentence on what was done. `ends` are the target's tip and the checked commit."""
    worktree = partial(ledger.current, asked.worktree)
    assert work.settles
    (tip, checked), branch = ends, worktree().branch
    if await landing.can_merge(worktree(), work, tip):
        head, own = work.settles.head, await landing.own_commits(worktree(), work, tip)
    else:
        # The branch also holds what is not the agent's work, such as the user's own drafts.
        head = checked
        own = (await work.git.run("rev-list", "--reverse", f"{tip}..{checked}")).split()
    own = own or [head]
    listed = await work.git.run("show", "--no-patch", "--no-show-signature", "--format=%s", *own)
    subjects = [printable(line) for line in listed.splitlines()]
    forge = await forges.of(ledger.home, user, worktree().project, asked.into)
    known = await forge.find(branch)
    progress.say(f"Pushing {branch} to {forge.remote}")
    await forge.push(head, branch, worktree().pushed)
    await ledger.save(replace(worktree(), pushed=head))
    if not (is_open := bool(known and known.state == "open")):
        title = asked.message.partition("\n")[0] or subjects[0]
        body = "\n".join(f"- {subject}" for subject in subjects[:_MOST_SUBJECTS])
        await forge.create(branch, asked.into, title, body)
    if (found := await forge.find(branch)) is None:
        raise GitError(f"{branch} is pushed, but {forge.program} lists no pull request")
    await ledger.save(replace(worktree(), pull_request=found))
    return f"{'Updated' if is_open else 'Opened'} {found.url} for {asked.name}."
