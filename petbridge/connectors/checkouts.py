"""Which repository a folder is in, from its `.git` entries alone. It runs no git."""

from pathlib import Path


def repository_of(folder: Path) -> Path:
    """The repository that `folder` is in, or else the folder itself."""
    return next((f for f in (folder, *folder.parents) if (f / ".git").exists()), folder)


def main_checkout(folder: str) -> Path:
    """Returns the main checkout of a linked worktree, or else `repository_of(folder)`.

    In a linked worktree, `.git` is a file that names `MAIN/.git/worktrees/NAME`. Any folder could
    have such a file, so the main checkout must name the worktree in return.
    """
    top = repository_of(Path(folder).resolve())
    try:
        own = (top / (top / ".git").read_text().removeprefix("gitdir:").strip()).resolve()
        named = (own / (own / "gitdir").read_text().strip()).resolve()
    except (OSError, UnicodeError, ValueError):
        return top
    is_linked = own.parts[-3:-1] == (".git", "worktrees") and named == top / ".git"
    return own.parents[2] if is_linked else top
