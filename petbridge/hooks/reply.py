"""Builds a hook's reply about mail. Both the hub and `petbridge hook` use this.

Every call may wait for the ledger's lock or scan an inbox, so the hub makes it in a thread. No call
raises, because mail must not break a hook.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ding.errors import UserError
from ding.mail.hooks import at_prompt, at_start, at_stop
from ding.mail.inbox import Inbox
from ding.mail.ledger import Claim, Ledger
from ding.mail.notice import Terms
from ding.mail.survey import survey
from petbridge.connectors import registry
from petbridge.connectors.connector import Connector
from petbridge.core.hooks import Hook, Step
from petbridge.mail.tools import agent_has_tools
from petbridge.witness.arrival import Arrival

log = logging.getLogger("petbridge")

Reply = dict[str, Any] | None

_STOPS = (Step.STOP, Step.PAUSE)


def concerns_mail(hook: Hook) -> bool:
    steps = (Step.START, Step.PROMPT, *_STOPS)
    return hook.step in steps and not hook.subagent


def is_stop(hook: Hook) -> bool:
    return hook.step in _STOPS


def continued(arrival: Arrival) -> Arrival:
    """Returns a Stop hook changed to CONTINUE, for when its reply carries a notice."""
    return replace(arrival, hook=replace(arrival.hook, step=Step.CONTINUE))


class Replies:
    """Replies to hooks that pass `concerns_mail`. `root` is the default folder of inboxes."""

    def __init__(self, home: Path, root: Path, max_per_hour: int) -> None:
        self._home, self._root, self._max_per_hour = home, root, max_per_hour

    def would_continue(self, arrival: Arrival) -> bool:
        """Whether a Stop would get a notice now. It claims nothing."""
        inbox, connector = self._inbox(arrival), registry.find(arrival.hook.source)
        if arrival.hook.continued or not (connector and connector.continue_reply("")):
            return False
        with self._ledger() as ledger:
            if inbox.unread():
                found = survey(ledger, inbox, self._max_per_hour, time.time())
                return bool(found.waiting or found.unconfirmed) and not found.held
        return False

    def reply(
        self, arrival: Arrival, *, again: bool = False, in_time: Callable[[], bool] = lambda: True
    ) -> Reply:
        """Returns what the hook should print for the agent, and claims the mail that it names.

        Set `again` if the hub was asked first and gave no reply: it may have claimed the mail.
        `in_time` says whether the reply can still be read. If not, the claim is given back.
        """
        inbox, connector = self._inbox(arrival), registry.find(arrival.hook.source)
        claims: list[Claim] = []
        with self._ledger() as ledger:
            # With no unread mail there is no notice to send or to confirm.
            if connector and inbox.unread():
                reply = self._tell(arrival, connector, ledger, again, claims.append)
                if in_time():
                    return reply
                for claim in claims:
                    ledger.give_back(claim)
        return None

    def _tell(
        self,
        arrival: Arrival,
        connector: Connector,
        ledger: Ledger,
        again: bool,
        claimed: Callable[[Claim], None],
    ) -> Reply:
        hook, origin, inbox = arrival.hook, arrival.origin, self._inbox(arrival)
        if hook.step is Step.PROMPT:
            at_prompt(ledger, inbox, time.time())
            return None
        shape = connector.context if hook.step is Step.START else connector.continue_reply
        if shape("") is None:  # This vendor has no such reply.
            return None
        tools = agent_has_tools(hook.source, hook.workspace, origin.process)
        terms, now = Terms(tools, self._max_per_hour), time.time()
        if hook.step is Step.START:
            # A session host can start a turn for the mail, unless the agent begins with one.
            wakes = bool(origin.session) and not connector.starts_with_a_prompt
            words = at_start(ledger, inbox, terms, now, host_wakes=wakes, claimed=claimed)
        else:
            words = at_stop(
                ledger, inbox, terms, now, continued=hook.continued, again=again, claimed=claimed
            )
        return shape(words) if words else None

    def _inbox(self, arrival: Arrival) -> Inbox:
        origin = arrival.origin
        return Inbox(Path(origin.root).expanduser() if origin.root else self._root, origin.inbox)

    @contextmanager
    def _ledger(self) -> Iterator[Ledger]:
        try:
            with closing(Ledger(self._home)) as ledger:
                yield ledger
        except (UserError, OSError) as error:
            log.warning("A hook could not announce mail: %s", error)
