"""The limit on open files: raised for the hub, and left as it was for the programs it starts."""

import resource

# macOS starts a process with 256, and refuses more than this even when its hard limit is infinite.
WANTED = 10_240

_AT_START, _HARD = resource.getrlimit(resource.RLIMIT_NOFILE)


def raise_file_limit() -> None:
    """Raises the soft limit, since the hub holds a descriptor per agent, session and client."""
    wanted = WANTED if _HARD == resource.RLIM_INFINITY else min(WANTED, _HARD)
    if _AT_START != resource.RLIM_INFINITY and wanted > _AT_START:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, _HARD))


def restore_file_limit() -> None:
    """A `preexec_fn` that restores the limit, since select() breaks on descriptors over 1,023."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (_AT_START, _HARD))
