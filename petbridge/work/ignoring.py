"""Which paths git ignored when a checkpoint was taken."""

import os
import tempfile
from collections.abc import Collection

import trio

from petbridge.work.checkpoints import Store
from petbridge.work.git import Git, GitError

_RULES = ".gitignore"


def has_rules(path: str) -> bool:
    return os.path.basename(path) == _RULES


async def ignored_in(store: Store, tree: str, paths: Collection[str]) -> set[str]:
    """Returns those of `paths` that the `.gitignore` files in `tree` ignore.

    The repository's and the user's own rules are in no checkpoint, so they count as they are now.
    """
    repository = await Git(store.git.top).line("rev-parse", "--absolute-git-dir")
    with tempfile.TemporaryDirectory() as folder:
        for line in await store.git.names("ls-tree", "-r", "-z", tree):
            entry, _, path = line.partition("\t")
            mode, _, id = entry.split()
            if has_rules(path) and mode.startswith("100"):
                file = trio.Path(folder, path)
                await file.parent.mkdir(parents=True, exist_ok=True)
                await file.write_bytes(os.fsencode(await store.git.run("cat-file", "blob", id)))
        git = Git(folder, env={"GIT_DIR": repository, "GIT_WORK_TREE": folder})
        # With `./`, git cannot take a leading colon for a pathspec's magic.
        asked = [f"./{path}" for path in paths]
        try:
            found = await git.names("check-ignore", "--no-index", "-z", "--stdin", paths=asked)
        except GitError as error:
            if error.status != 1:  # 1 means that none is ignored.
                raise
            return set()
    return {path.removeprefix("./") for path in found}
