"""An MCP server between calls: the same process, with nothing loaded.

Every agent has its own server, and seldom calls it. A server keeps no state, so it can give back
its memory by becoming this program, which becomes the server again when input arrives.
"""

import os
import select
import signal
import sys

from ding.launch import module_command


def become(module: str, arguments: list[str]) -> None:
    """Replace this process's program. Its id, parent, environment and streams stay."""
    command = [*module_command(module), *arguments]
    os.execv(command[0], command)


if __name__ == "__main__":
    # An agent stops its servers with SIGINT, and would log a traceback.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    select.select([sys.stdin], [], [])
    try:
        become("petbridge", sys.argv[1:])
    except OSError:  # An upgrade has removed this program's file.
        os.execvp("petbridge", ["petbridge", *sys.argv[1:]])
