"""The tool by which an agent asks whose work would conflict with its own."""

import os
from typing import Annotated, Any

import msgspec
import trio

from petbridge import client
from petbridge.core.keys import REMOTE
from petbridge.mcp.server import Meta, tool


class Where(msgspec.Struct):
    folder: Annotated[str, msgspec.Meta(description="Your working folder, in full")] = ""


@tool(read_only=True)
async def work_conflicts(arguments: Where, meta: Meta) -> dict[str, Any]:
    """The other agents and the branch that your worktree's changes would conflict with, and in
    which files, as of each agent's last finished turn."""
    return await trio.to_thread.run_sync(_conflicts_of, arguments.folder)


def _conflicts_of(folder: str) -> dict[str, Any]:
    inside = os.path.realpath(folder or ".") + "/"
    for agent in client.call("GET", "/agents")["agents"]:
        is_here = not agent["key"].startswith(REMOTE)
        if is_here and agent["branch"] and inside.startswith(f"{agent['workspace']}/"):
            return {"you": agent["name"], "conflicts": agent["conflicts"]}
    return {"conflicts": [], "note": "That folder is not that of an agent in a petbridge worktree."}


TOOLS = [work_conflicts]
