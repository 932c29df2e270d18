"""A user's checkout and a worktree of it, with the real owner of worktrees and no hub."""

import os
import shutil
from pathlib import Path
from types import SimpleNamespace

from petbridge.flow.context import open_context
from petbridge.settings import project_tables
from petbridge.settings.config import Settings, default_config_file
from petbridge.tasks.service import Tasks
from petbridge.work import patches, planning
from petbridge.work.making import Requester
from petbridge.work.progress import Progress
from petbridge.work.service import Worktrees
from tests.support.delegation import git, repository

LINES = "".join(f"line {number}\n" for number in range(30))


def edited(*numbers):
    return "".join(f"{'edit' if n in numbers else 'line'} {n}\n" for n in range(30))


def write(folder, files):
    """None deletes, and a Path is a link's target."""
    for name, content in files.items():
        file = folder / name
        if content is None:
            shutil.rmtree(file) if file.is_dir() else file.unlink()
            continue
        file.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            file.symlink_to(content)
        else:
            file.write_bytes(content.encode() if isinstance(content, str) else content)


def files_in(folder):
    return {
        str(file.relative_to(folder)): (
            file.readlink() if file.is_symlink() else (file.read_bytes(), os.access(file, os.X_OK))
        )
        for file in folder.rglob("*")
        if ".git" not in file.parts and (file.is_symlink() or file.is_file())
    }


def commit(folder):
    git(folder, "add", "--all")
    git(folder, "commit", "-m", "more")


def tasks_in(context):
    async def nobody(_):
        return []

    no_holds = SimpleNamespace(
        **dict.fromkeys(("of_task", "note_try", "note_ending"), lambda *_: None)
    )
    return Tasks(context, Worktrees(context, nobody), no_holds)


class Pair:
    """The user's checkout, `mine`, and a worktree of it, `theirs`."""

    def __init__(self, root, files=()):
        self.mine, self.home, self.occupants = root / "mine", root / "state", []
        write(self.mine, {"a": LINES, "b": "b\n", "dir/c": "c\n", ".gitignore": "*.log\n"})
        write(self.mine, dict(files))
        repository(self.mine)
        git(self.mine, "branch", "--move", "main")
        self.progress = Progress()
        self.start_hub()

    def start_hub(self):
        """Whatever the last one held in memory is forgotten."""

        async def find_occupants(_):
            return self.occupants

        self.context = open_context(Settings(), self.home)
        self.worktrees = Worktrees(self.context, find_occupants)

    def configure(self, **commands):
        project_tables.put(default_config_file(), str(self.mine), commands)

    async def open(self, *, is_person=True, **where):
        self.planned = await planning.plan(self.home, str(self.mine), "t", **where)
        self.theirs = Path(self.planned.path)
        return await self.enter(is_person=is_person)

    async def enter(self, *, is_person=True):
        """As an agent that starts or resumes does."""
        maker = Requester(is_person, os.environ, self.progress)
        async with self.worktrees.entering(self.worktree, maker):
            return self

    @property
    def worktree(self):
        return self.worktrees.table.get(self.planned.id) or self.planned

    async def diff(self):
        return await patches.diff(await self.worktrees.work(self.worktree, "t"))

    async def changes(self):
        return {file.path: file.change for file in (await self.diff()).files}

    async def merge(self, *, force=False, shown=None):
        self.merged = await self.worktrees.merge(self.worktree, "t", force=force, shown=shown)
        return {file.path: file.change for file in self.merged.files}

    async def discard(self, *, force=False):
        await self.worktrees.discard(self.worktree, "t", force=force)

    def state(self):
        index = (self.mine / ".git/index").read_bytes()
        return files_in(self.mine), files_in(self.theirs), index, git(self.mine, "show-ref")

    def traces(self):
        """All that is left of worktrees and merges, in the repository and the state folder."""
        listed = git(self.mine, "worktree", "list").splitlines()[1:]
        branches = git(self.mine, "branch", "--list", "petbridge*").splitlines()
        return [*listed, *branches, *self.mine.glob(".petbridge*"), *self.home.glob("worktrees/*")]
