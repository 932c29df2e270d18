"""`petbridge wait`."""

import queue
import sys
import threading

import click

from ding.errors import UserError
from ding.text import visible
from petbridge import client
from petbridge.cli import waiting
from petbridge.cli.named import Json, agent_path, complete_running
from petbridge.cli.output import json_option, print_json

# With several agents, the exit status is the first of these that any agent has.
_WORST_FIRST = (124, 1, 3, 0)


@click.command()
@click.argument(
    "names", metavar="NAME...", nargs=-1, required=True, shell_complete=complete_running
)
@click.option("--any", "for_any", is_flag=True, help="Only until the first of them.")
@waiting.timeout_option
@json_option
def command(names: tuple[str, ...], for_any: bool, timeout: float | None, as_json: bool) -> None:
    """Wait until agents are no longer working and have no prompt queued.

    It exits 0 when all are done, 1 on an error, an interrupt or an exit, 3 when one waits for you,
    and 124 at the timeout.
    """
    deadline = waiting.deadline_after(timeout)
    paths = {name: agent_path(name, "/wait") for name in names}
    arrived: queue.Queue[Json | UserError] = queue.Queue(len(paths))

    def wait_for(name: str) -> None:
        try:
            # With no hub or no such agent at the outset, there is nothing to wait for.
            result = client.call("GET", paths[name])
            if result["outcome"] == "pending":
                result = waiting.wait_for_outcome(result["name"], paths[name], deadline)
            arrived.put(result)
        except UserError as error:
            arrived.put(error)

    for name in paths:
        threading.Thread(target=wait_for, args=(name,), daemon=True).start()
    results = []
    for _ in paths:
        if isinstance(result := arrived.get(), UserError):
            raise result
        results.append({key: result[key] for key in ("name", "outcome", "message")})
        if not as_json:
            click.echo(visible(result["message"] or f"{result['name']} is done."))
        if for_any and result["outcome"] != "pending":
            results = results[-1:]
            break
    if as_json:
        print_json(results)
    sys.exit(min(map(waiting.exit_status, results), key=_WORST_FIRST.index))
