"""Landing a `Pair` with no hub."""

import os
import secrets
import time

from petbridge.core.landings import Landing
from petbridge.work.lander import Lander
from petbridge.work.progress import Progress
from tests.support.delegation import git
from tests.support.worktrees import commit, write


def lander(pair, record=None, **wishes):
    async def save(_):
        pass

    about = {"id": "1", "agent": "a", "name": "t", "into": "main", "mark": secrets.token_hex()}
    record = record or Landing(worktree=pair.worktree.id, at=time.time(), **about | wishes)
    pair.progress = Progress()
    return Lander(pair.worktrees, record, save, os.environ, pair.progress)


def head(folder):
    return git(folder, "rev-parse", "HEAD").strip()


def commit_in(folder, files):
    write(folder, files)
    commit(folder)
    return head(folder)
