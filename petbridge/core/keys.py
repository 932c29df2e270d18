"""What an agent's key and folder say about it. Short commands import this, so it stays light."""

# How the keys of agents that posted events made, and of other hubs' agents, begin.
POSTED = "event:"
REMOTE = "fleet:"
# Of those, the ones that a link over SSH reaches. The rest are only seen, through the broker.
LINKED = f"{REMOTE}ssh:"


def key_of_posted(source: str, session_or_task: str) -> str:
    return f"{POSTED}{source}:{session_or_task}"


def full_name(key: str, name: str, host: str) -> str:
    """What an agent is called where its host has no column."""
    return f"{name}@{host}" if key.startswith(LINKED) else name


def project_of(workspace: str) -> str:
    """The last part of a path, which may come from Windows."""
    return workspace.replace("\\", "/").rstrip("/").rpartition("/")[2]
