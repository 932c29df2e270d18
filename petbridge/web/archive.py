"""Routes for usage and search. Slow work runs as a `petbridge` command in a subprocess."""

import os
import subprocess
from typing import Annotated, TypeVar

import msgspec
import trio
from msgspec import Meta, Struct

from ding.errors import UserError
from ding.file_limit import restore_file_limit
from ding.launch import module_command
from ding.text import shorten
from petbridge.agents.service import Agents
from petbridge.connectors.environment import agent_marks
from petbridge.core.access import Scope
from petbridge.core.times import iso
from petbridge.core.usage import Hit, Row
from petbridge.flow.context import Context
from petbridge.web.routes import Ok, Routes
from petbridge.work.service import refusing

T = TypeVar("T")

SECONDS = 600
MAX_HITS = 1000

Seconds = Annotated[float, Meta(ge=0, le=10**10)]


class UsageQuery(Struct):
    # How many seconds to look back. 0 means no limit.
    since: Seconds = 0
    # One or more of day, agent, project and model, with commas between.
    by: Annotated[
        str, Meta(pattern=r"^(day|agent|project|model)(,(day|agent|project|model)){0,3}$")
    ] = "day"


class UsageRows(Ok):
    rows: list[Row]


class Window(Struct):
    # The account's label: its vendor, and the agents that use it.
    account: str
    window: str
    percent: float | None
    resets: str | None


class Windows(Ok):
    windows: list[Window]


class Searching(Struct):
    text: Annotated[str, Meta(max_length=1000, pattern=r"^[^\x00]*$")] = ""
    # Search by this instead of `text`: a changed file's path from the top of its checkout.
    file: Annotated[str, Meta(max_length=4096, pattern=r"^([^/\x00][^\x00]*)?$")] = ""
    since: Seconds = 0
    # A project's name, or the absolute path of a folder in it.
    project: Annotated[str, Meta(max_length=4096, pattern=r"^[^\x00]*$")] = ""
    regex: bool = False
    limit: Annotated[int, Meta(ge=1, le=MAX_HITS)] = 50


class Hits(Ok):
    hits: list[Hit]


def routes(context: Context, agents: Agents) -> Routes:
    routes, at_once = Routes(), trio.CapacityLimiter(2)

    async def command(kind: type[T], since: float, *arguments: str, given: str = "") -> T:
        """Run a command. Search text goes in `given`, on stdin: any user can read arguments."""
        env = {name: value for name, value in os.environ.items() if name not in agent_marks()}
        flags = ["--json", "--here", *([f"--since={since:.3f}s"] if since else [])]
        with trio.move_on_after(SECONDS):
            async with at_once:
                try:
                    done = await trio.run_process(
                        [*module_command("petbridge"), *arguments, *flags],
                        stdin=given.encode(errors="replace"),
                        capture_stdout=True,
                        capture_stderr=True,
                        env=env | {"PETBRIDGE_HOME": str(context.home)},
                        preexec_fn=restore_file_limit,
                    )
                except subprocess.CalledProcessError as error:
                    said = error.stderr.decode(errors="replace").rpartition("Error: ")[2]
                    raise UserError(shorten(said, 300)) from None
            return msgspec.json.decode(done.stdout, type=kind)
        raise UserError(f"That took over {SECONDS} s. Give a shorter `since`.")

    @routes.get("/usage", Scope.OPERATOR)
    async def usage(query: UsageQuery) -> UsageRows:
        """Tokens, and their cost at API prices, over all conversations on this machine."""
        return UsageRows(await command(list[Row], query.since, "usage", f"--by={query.by}"))

    @routes.get("/limits", Scope.OPERATOR)
    async def limits() -> Windows:
        """How much of each account's limit windows is used, as its running agents last said."""
        found = agents.holds.windows()
        return Windows(
            [
                Window(name, window, used, iso(at) if at else None)
                for name, window, used, at in found
            ]
        )

    @routes.post("/search", Scope.OPERATOR)
    async def search(body: Searching) -> Hits:
        """The turns that hold a text, or that changed a file."""
        if body.file:
            since = context.intake.clock() - body.since if body.since else 0
            with refusing(f"Cannot tell which turns changed {shorten(body.file, 200)}"):
                hits = await agents.changes.of_file(body.file, body.project, since)
            return Hits(hits[: body.limit])
        flags = [f"--limit={body.limit}", f"--project={body.project}", *["--regex"] * body.regex]
        return Hits(await command(list[Hit], body.since, "search", "-", *flags, given=body.text))

    return routes
