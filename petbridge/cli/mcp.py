"""`petbridge mcp`."""

import importlib
from contextlib import suppress

import click


@click.command()
@click.option("--tasks", is_flag=True, help="Serve the tools that delegate work instead.")
@click.option("--zcode", is_flag=True, help="Serve codex-zcode-bridge's tools instead.")
def command(tasks: bool, zcode: bool) -> None:
    """Serve MCP tools on standard input and output: mail, work_conflicts and pet_emit_event.

    An agent starts this itself, once `petbridge agent add` has registered it.
    """
    import trio

    from petbridge.mcp import resting
    from petbridge.mcp.server import serve_stdio

    chosen = [name for name, wanted in (("tasks", tasks), ("zcode", zcode)) if wanted]
    modules = [f"petbridge.mcp.{name}" for name in chosen or ("mail", "events", "conflicts")]
    tools = [tool for module in modules for tool in importlib.import_module(module).TOOLS]
    while trio.run(serve_stdio, tools) == "idle":
        # If an upgrade has removed this program's file, it serves on from memory.
        with suppress(OSError):
            resting.become(resting.__name__, ["mcp", *(f"--{name}" for name in chosen)])
