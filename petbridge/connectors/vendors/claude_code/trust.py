"""Reading whether the user has told Claude Code to trust a folder. Blocking I/O."""

from collections.abc import Mapping
from pathlib import Path

from petbridge.connectors.checkouts import main_checkout, repository_of
from petbridge.connectors.install.documents import Document
from petbridge.connectors.payload import at


def is_trusted(folder: str, env: Mapping[str, str]) -> bool:
    """Subfolders and a checkout's worktrees inherit trust, but a nested repository does not."""
    home = Path(env.get("CLAUDE_CONFIG_DIR") or env.get("HOME") or Path.home())
    projects, real = at(Document(home / ".claude.json").peek(), "projects"), Path(folder).resolve()
    places = [real, *real.parents]
    if ((top := repository_of(real)) / ".git").exists():
        places = [*(place for place in places if place.is_relative_to(top)), main_checkout(folder)]
    return any(at(projects, str(place), "hasTrustDialogAccepted") is True for place in places)
