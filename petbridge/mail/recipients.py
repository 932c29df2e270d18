"""The recipients of a broadcast: the agents that are running, not every inbox that exists."""

import os
from collections.abc import Iterator
from pathlib import Path

from ding.mail.inbox import Inbox
from ding.paths import state_home
from ding.session.control import list_sessions
from petbridge import client
from petbridge.connectors.checkouts import main_checkout
from petbridge.core.keys import project_of
from petbridge.mail.reached import reached_by_hub


def running_inboxes(project: str | None = None) -> list[Inbox]:
    """Returns the inboxes of running agents, optionally only those in `project`.

    `project` is a name as `ls` shows it, or a folder. A repository includes its worktrees.
    """
    found = {
        (root, name): Inbox(Path(root), name)
        for root, name, folder in _running()
        if project is None or _is_in(folder, project)
    }
    return [found[key] for key in sorted(found)]


def _running() -> Iterator[tuple[str, str, str]]:
    """Yields each agent's mail root, inbox and folder. With no hub, only sessions are known."""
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
    checkout = main_checkout(folder)
    if "/" in project or project in (".", ".."):
        wanted = main_checkout(os.path.expanduser(project))
        return checkout.is_relative_to(wanted)
    return project.casefold() in (project_of(folder).casefold(), checkout.name.casefold())
