"""The options that `prompt`, `start` and `task submit` share: when a turn may go."""

import base64
import os
import time
from collections.abc import Callable
from typing import TypeVar

import click

from petbridge.cli.named import Json, complete_running, tell
from petbridge.core.times import iso, local_time, parse_moment

F = TypeVar("F", bound=Callable[..., None])

# The hub's limit on the total bytes of attachments (`turns/attachments.py`).
_MOST_ATTACHED = 10 << 20


def _moment(_: click.Context, __: click.Parameter, text: str | None) -> str:
    """Parse --at here and not in the hub, so that it is in the time zone of whoever typed it."""
    if text is None:
        return ""
    try:
        moment = parse_moment(text, now := time.time())
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    tell(f"Not before {local_time(moment, 0)}." if moment > now else "")
    return iso(moment)


def waiting_options(command: F) -> F:
    after = click.option(
        "--after",
        default="",
        metavar="NAME",
        shell_complete=complete_running,
        help="Not before that agent or task has succeeded.",
    )
    at = click.option(
        "--at", metavar="TIME", callback=_moment, help="Not before 02:00, 2am, 90m or an ISO time."
    )
    return after(at(command))


def _attachments(_: click.Context, __: click.Parameter, paths: tuple[str, ...]) -> list[Json]:
    found, room = [], _MOST_ATTACHED
    for path in paths:
        with open(path, "rb") as file:
            data = file.read(room + 1)
        if (room := room - len(data)) < 0:
            raise click.BadParameter(
                f"the files are over {_MOST_ATTACHED >> 20} MiB. Name them in the prompt"
            )
        name = os.fsencode(os.path.basename(path)).decode(errors="replace")
        found.append({"name": name, "data": base64.b64encode(data).decode()})
    return found


file_option = click.option(
    "--file",
    "files",
    multiple=True,
    metavar="PATH",
    type=click.Path(exists=True, dir_okay=False),
    callback=_attachments,
    help="Attach a file or an image. Repeatable.",
)
check_option = click.option(
    "--check", is_flag=True, help="Done only when the project's check passes. It gets three tries."
)
