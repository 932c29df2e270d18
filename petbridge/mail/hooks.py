"""A hook's reply about mail. The hub and `petbridge hook` both come here."""

import contextlib
import logging
import time
from pathlib import Path
from typing import Any

from ding.errors import UserError
from ding.mail.hooks import at_prompt, at_start, at_stop
from ding.mail.inbox import Inbox
from ding.mail.ledger import Ledger
from ding.mail.notice import Offer
from petbridge.connectors import registry
from petbridge.core.hooks import Hook, Step

log = logging.getLogger("petbridge")

STEPS = (Step.START, Step.PROMPT, Step.STOP, Step.PAUSE)


def mail_reply(
    hook: Hook,
    *,
    home: Path,
    root: Path,
    agent: str,
    max_per_hour: int,
    in_session: bool,
    again: bool = False,
) -> dict[str, Any] | None:
    """What to print for the agent. A reply to a Stop continues the turn, which is then not done.

    Call it only for an agent that owns the inbox `agent`, and only if the reply will reach it.
    Set `again` if the hub was asked first and was too slow: it may have claimed the mail.
    It never raises: mail must not break a hook.
    """
    if hook.step not in STEPS or hook.subagent:
        return None
    try:
        with contextlib.closing(Ledger(home)) as ledger:
            return _reply(hook, ledger, Inbox(root, agent), max_per_hour, in_session, again)
    except (UserError, OSError) as error:
        log.warning("A hook could not announce mail: %s", error)
        return None


def _reply(
    hook: Hook, ledger: Ledger, inbox: Inbox, max_per_hour: int, in_session: bool, again: bool
) -> dict[str, Any] | None:
    connector, now = registry.find(hook.source), time.time()
    # Receipts matter only for what is unread, so an empty inbox costs a hook nothing.
    if connector is None or not inbox.unread():
        return None
    if hook.step is Step.PROMPT:
        at_prompt(ledger, inbox, now)
        return None
    shape = connector.context if hook.step is Step.START else connector.carry_on
    if shape("") is None:
        return None

    from petbridge.connectors.installer import has_mcp  # Slow to import.

    offer = Offer(has_mcp(hook.source, hook.workspace), max_per_hour)
    if hook.step is Step.START:
        host_wakes = in_session and not connector.starts_with_a_prompt
        words = at_start(ledger, inbox, offer, now, host_wakes=host_wakes)
    else:
        words = at_stop(ledger, inbox, offer, now, continued=hook.continued, again=again)
    return shape(words) if words else None
