"""`petbridge notify`, also started as `pet-notify`."""

import json
import os
from pathlib import Path
from typing import Any

import click

from ding.errors import UserError
from ding.paths import state_home
from petbridge.cli.output import printable
from petbridge.compat import emit
from petbridge.settings import variables

# The hub's limit on an id. Checked here too, since nobody would see a queued event being refused.
MAX_ID = 200


@click.command()
@click.option("--source", help="Who it is from, such as laptop-codex.")
@click.option("--status", help="Such as running, completed, needs-attention or error.")
@click.option("--message", help="What to show.")
@click.option("--task", help="A name that stays the same across the task's events.")
@click.option("--workspace", help="The project's folder.")
@click.option("--session-id", help="The agent's own id for its conversation.")
@click.option("--priority", hidden=True)  # codex-pet-bridge takes it too, and does nothing with it.
@click.option("--id", help="The event's id. The hub stores an id once.")
@click.option("--notify", is_flag=True, help="Make a notification, whatever the status.")
@click.option("--no-notify", is_flag=True, help="Make none.")
@click.option("--bridge-url", default="", help="Another hub's /events. Default: $PET_BRIDGE_URL.")
@click.option("--queue", type=Path, metavar="FILE", help="Default: $PET_NOTIFY_QUEUE.")
@click.option("--flush", is_flag=True, help="Only send what is queued.")
@click.option("--dry-run", is_flag=True, help="Print the event, and send nothing.")
@click.argument("payload", required=False)
def command(
    payload: str | None,
    bridge_url: str,
    queue: Path | None,
    flush: bool,
    dry_run: bool,
    **flags: Any,
) -> None:
    """Send an event. With the hub away it is queued, and the exit status is still 0.

    It needs --source, --status and --message, or the PAYLOAD that Codex hands to its notify
    program: notify = ["petbridge", "notify"] in Codex's config.toml.
    """
    event = None if flush else _event(flags, payload)
    if dry_run:
        click.echo(json.dumps(emit.stamped(event), indent=2) if event else "Nothing to send.")
        return
    try:
        emit.adopt_old_queue(url=bridge_url, queue_file=queue)
    except (UserError, OSError) as error:  # No reason to lose the new event as well.
        click.echo(printable(f"The old queue was not taken over. {error}"), err=True)
    if event:
        waiting = emit.emit(event, url=bridge_url, queue_file=queue).queued
    else:
        waiting = emit.flush(url=bridge_url, queue_file=queue)
    if waiting:
        click.echo(f"Queued. {waiting}", err=True)
    if event and "notify" not in event and (hint := _hint(event["status"])):
        click.echo(printable(hint), err=True)


def _hint(status: str) -> str:
    """Returns a hint if `status` does not notify by default but a synonym of it does."""
    from petbridge.core.statuses import STATE_OF_STATUS, STATUS_OF_STATE

    state = STATE_OF_STATUS.get(status.lower())
    usual = STATUS_OF_STATE[state] if state else ""
    if usual == status or usual not in ("error", "completed", "needs-attention"):
        return ""
    return (
        f"By default, --status {status} changes the state and makes no notification. "
        f"--status {usual} would have notified, and so would --notify."
    )


def _event(flags: dict[str, Any], payload: str | None) -> dict[str, Any] | None:
    """Build the event. Returns None for a Codex payload that does not report a finished turn."""
    told = {} if payload is None else _from_codex(payload)
    if told is None:
        return None
    forced, forbidden = flags.pop("notify"), flags.pop("no_notify")
    flags["sessionId"] = flags.pop("session_id")
    event: dict[str, Any] = {"task": "", "workspace": "", "sessionId": "", "priority": "normal"}
    event |= told | {key: value for key, value in flags.items() if value}
    for key in ("source", "status", "message"):
        if key not in event:
            raise click.UsageError(f"Missing option '--{key}'.")
    if len(event.get("id", "")) > MAX_ID:
        raise click.UsageError(f"--id is over the limit of {MAX_ID} characters.")
    event["message"] = event["message"][: variables.max_message()]
    return event | ({"notify": not forbidden} if forced or forbidden else {})


def _from_codex(text: str) -> dict[str, str] | None:
    from petbridge.compat import indirect
    from petbridge.connectors.payload import parse
    from petbridge.connectors.vendors.codex import CONNECTOR
    from petbridge.hooks.envelope import Sender
    from petbridge.hooks.origin import trace

    if not (payload := parse(text)):
        raise click.UsageError(
            "PAYLOAD must be the JSON that Codex hands to its notify program. "
            "Put a --message of several words in quotes."
        )
    hook = CONNECTOR.reduce(payload)
    if hook is None or hook.name != indirect.FROM_NOTIFY:
        return None
    return {
        "id": indirect.ending_id(hook.session_id, hook) if hook.turn else "",
        "source": hook.source,
        "type": hook.name,
        "status": "completed",
        "message": "Codex finished",
        "workspace": hook.workspace,
        "sessionId": hook.session_id,
        "task": trace(state_home(), hook.source, Sender.here(os.getpid(), os.getppid())).session,
    }
