"""Where the one-file binary begins, once `launcher.sh` has unpacked it into the cache."""

import contextlib
import fcntl
import os
import runpy
import sys
import time

KEEP_UNUSED_SECONDS = 7 * 24 * 3600


def hide_bootloader() -> None:
    """Take PyInstaller's variables out of the environment, which every child inherits."""
    for name in [name for name in os.environ if name.startswith("_PYI")]:
        del os.environ[name]
    if sys.platform == "linux":
        # The linker has read it by now.
        os.environ.pop("LD_LIBRARY_PATH", None)
        if (original := os.environ.pop("LD_LIBRARY_PATH_ORIG", None)) is not None:
            os.environ["LD_LIBRARY_PATH"] = original


def tidy_cache(own: str) -> None:
    """Mark this build as in use until the process ends, and delete builds that nobody uses."""
    fcntl.flock(os.open(own, os.O_RDONLY), fcntl.LOCK_SH)
    os.utime(own)
    for other in os.scandir(os.path.dirname(own)):
        with contextlib.suppress(OSError):
            if other.stat().st_mtime < time.time() - KEEP_UNUSED_SECONDS:
                delete_unless_in_use(other.path)


def delete_unless_in_use(folder: str) -> None:
    import shutil

    lock = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # Renamed first, so that a half-deleted build is never taken for a whole one.
        os.rename(folder, f"{folder}.old")
        shutil.rmtree(f"{folder}.old")
    finally:
        os.close(lock)


hide_bootloader()
with contextlib.suppress(OSError):  # A read-only cache still runs.
    tidy_cache(os.path.dirname(sys.executable))
# The launcher passes its own path first. Hook scripts, MCP entries and service files must name
# that file, which an upgrade replaces, and not this build's folder.
del sys.argv[0]
sys.executable = os.path.realpath(sys.argv[0])
# As ding.launch.module_command calls Python.
if sys.argv[1:3] == ["-P", "-m"]:
    del sys.argv[:3]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
else:
    from petbridge.cli import main

    main()
