"""What an agent's key and folder say about it. Short commands import this, so it stays light."""

# How the keys of agents that posted events made, and of other hubs' agents, begin.
POSTED = "event:"
REMOTE = "fleet:"


def key_of_posted(source: str, session_or_task: str) -> str:
    return f"{POSTED}{source}:{session_or_task}"


def project_of(workspace: str) -> str:
    """The last part of a path, which may come from Windows."""
    return workspace.replace("\\", "/").rstrip("/").rpartition("/")[2]
