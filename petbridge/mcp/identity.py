"""Which inbox an MCP call acts as: the one in `$ST_AGENT`, or the one that the hub assigned."""

import functools
import os
from contextlib import suppress
from pathlib import Path

from ding.errors import UserError
from ding.mail.inbox import Inbox
from ding.paths import state_home
from petbridge.connectors import registry
from petbridge.hooks.envelope import Sender
from petbridge.hooks.origin import ancestors_of, trace, variable_of
from petbridge.mail.reached import reached_by_hub
from petbridge.mcp.server import Meta
from petbridge.settings.mail import mail_root, own_name
from petbridge.tasks.client import Json, shell_caller

_NO_INBOX = (
    "You have no inbox, since ST_AGENT is not set and no hub lists you. "
    "The user can start a hub with `petbridge run`, or start you with ST_AGENT=NAME."
)


def own_inbox(meta: Meta) -> Inbox:
    """Returns the calling agent's inbox. Raises UserError if it has none."""
    name = own_name()
    doubt = why_not_own(name) if name else _NO_INBOX
    if name and not doubt:
        return Inbox(mail_root(), name)
    if inbox := _given_by_hub(meta):
        return inbox
    raise UserError(doubt)


def task_caller(meta: Meta) -> Json:
    """Who is calling a task tool. Its inbox gets the task's mail, and marks it as the delegator."""
    thread = meta.get("threadId")
    caller = {"agent": True, "folder": os.getcwd(), "inbox": ""}
    caller["thread_id"] = thread[:200] if isinstance(thread, str) else ""
    with suppress(UserError):
        inbox = own_inbox(meta)
        caller |= {"inbox": inbox.agent, "mail_root": str(inbox.root)}
    return shell_caller() | caller


def _given_by_hub(meta: Meta) -> Inbox | None:
    """Ask the hub for the caller's inbox. Not cached, since a program can switch conversations."""
    ancestors = list(ancestors_of(os.getppid()))
    agents = registry.programs_among(line for _, line in ancestors)
    if not agents:
        return None
    place, program = agents[0]
    listed = reached_by_hub()
    conversation = program.connector.own_conversation(meta, os.environ)
    named = [each for each in listed if conversation and each["conversation"] == conversation]
    # Prefer a match by pid: a conversation id from the environment may be inherited or stale.
    own = [each for each in listed if each["pid"] == ancestors[place][0].pid]
    found = named if program.shared else [each for each in own if each in named] or own
    return Inbox(Path(found[-1]["root"]), found[-1]["inbox"]) if found else None


@functools.cache
def why_not_own(name: str) -> str:
    """Returns why the inbox `name` may be another agent's, or "" if it is the caller's own.

    ST_AGENT may be merely inherited. The same rule decides which inbox a hook gets.
    """
    ancestors = list(ancestors_of(os.getppid()))
    agents = registry.programs_among(line for _, line in ancestors)
    if not agents:
        return ""
    place, program = agents[0]
    if variable_of(ancestors[place][0], "ST_AGENT") != name:
        return ""  # The agent's MCP settings set ST_AGENT for this server.
    origin = trace(state_home(), program.connector.name, Sender.here(os.getpid(), os.getppid()))
    if origin.inbox == name:
        return ""
    if origin.shared:
        return (
            f"{name} may be another agent's name, since a shared daemon serves this one. "
            "The user can start you with `petbridge pty run`, or with --no-daemon."
        )
    return f"{name} is the agent that started you. To have mail, you need an ST_AGENT of your own."
