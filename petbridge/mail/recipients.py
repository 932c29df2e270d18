"""Whom a message to many goes to: the agents that run now, never every inbox there ever was."""

import os
from collections.abc import Iterator
from pathlib import Path

from ding.mail.inbox import Inbox
from ding.paths import state_home
from ding.session.control import list_sessions
from petbridge import client
from petbridge.connectors.installer import repository_of
from petbridge.core.keys import project_of
from petbridge.mail.reached import reached_by_hub


def running_inboxes(project: str | None = None) -> list[Inbox]:
    """`project` is a name as `ls` shows it, or a folder. A repository's worktrees count as it."""
    found = {
        (root, name): Inbox(Path(root), name)
        for root, name, folder in _running()
        if project is None or _is_in(folder, project)
    }
    return [found[key] for key in sorted(found)]


def _running() -> Iterator[tuple[str, str, str]]:
    """Each one's mail root, inbox and folder. With no hub, only sessions are known."""
    if reached := reached_by_hub():
        folders = {a["key"]: a["workspace"] for a in client.call("GET", "/agents")["agents"]}
        yield from (
            (r["root"], r["inbox"], folders[r["key"]]) for r in reached if r["key"] in folders
        )
    else:
        yield from ((s.root, s.inbox, s.cwd) for s in list_sessions(state_home()) if not s.exit)


def _is_in(folder: str, project: str) -> bool:
    if not folder:
        return False
    checkout = _main_checkout(folder)
    if "/" in project or project in (".", ".."):
        wanted = _main_checkout(os.path.expanduser(project))
        return checkout.is_relative_to(wanted)
    return project.casefold() in (project_of(folder).casefold(), checkout.name.casefold())


def _main_checkout(folder: str) -> Path:
    """In a linked worktree, `.git` is a file that names `MAIN/.git/worktrees/NAME`."""
    top = repository_of(Path(folder).resolve())
    try:
        link = (top / ".git").read_text().removeprefix("gitdir:").strip()
    except (OSError, UnicodeError):
        return top
    own = (top / link).resolve()
    return own.parents[2] if own.parts[-3:-1] == (".git", "worktrees") else top
