"""What an agent's key and folder say about it. Short commands import this, so it stays light."""

# Key prefixes of agents created by posted events, and of other hubs' agents.
POSTED = "event:"
REMOTE = "fleet:"
# The prefix of remote agents on an SSH link. The rest can only be watched, via the broker.
LINKED = f"{REMOTE}ssh:"


def key_of_posted(source: str, session_or_task: str) -> str:
    return f"{POSTED}{source}:{session_or_task}"


def full_name(key: str, name: str, host: str) -> str:
    """Returns the name to show where there is no host column: `name@host` for a linked agent."""
    return f"{name}@{host}" if key.startswith(LINKED) else name


def project_of(workspace: str) -> str:
    """The last part of a path, which may come from Windows."""
    return workspace.replace("\\", "/").rstrip("/").rpartition("/")[2]


def several_called(name: str, keys: list[str]) -> str:
    return f"Several agents are called {name!r}. Use a key instead: {', '.join(keys)}."
