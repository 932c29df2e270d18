"""Where the one-file binary begins."""

import os
import runpy
import sys


def hide_bootloader() -> None:
    """Take its variables out of the environment, which every child inherits.

    The linker has read LD_LIBRARY_PATH by now. And a copy of the binary that is started without
    them unpacks a folder of its own, so a session's host outlives the command that started it.
    """
    for name in [name for name in os.environ if name.startswith("_PYI")]:
        del os.environ[name]
    if sys.platform == "linux":
        os.environ.pop("LD_LIBRARY_PATH", None)
        if (original := os.environ.pop("LD_LIBRARY_PATH_ORIG", None)) is not None:
            os.environ["LD_LIBRARY_PATH"] = original


def survive_upgrades() -> None:
    """PyInstaller opens the binary by name for each import, and an upgrade replaces that file."""
    if sys.platform == "linux":
        sys.modules["pyimod02_importers"].pyz_archive._filename = "/proc/self/exe"


hide_bootloader()
survive_upgrades()
# As ding.launch.module_command calls Python.
if sys.argv[1:3] == ["-P", "-m"]:
    del sys.argv[:3]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
else:
    from petbridge.cli import main

    main()
