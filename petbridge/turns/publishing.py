"""Shows where an agent's deliveries stand: in its record, and by a notification if one is stuck."""

import math
from typing import NamedTuple

from ding.mail.inbox import Inbox
from ding.mail.survey import Survey
from petbridge.connectors.channel import Refused
from petbridge.core.agents import KEYS, Mail
from petbridge.core.witnesses import BUSY
from petbridge.flow.context import Context
from petbridge.turns import rules
from petbridge.turns.reach import Reach
from petbridge.turns.rules import Choice
from petbridge.turns.stuck import Stuck, Wait
from petbridge.witness.roster import Roster


class Standing(NamedTuple):
    """What a deliverer has found in one step."""

    # By turn id: why each prompt that is sent, or is the next to go, has not been delivered.
    prompts: dict[str, Refused]
    # Why the first held prompt is held, and whether mail is, by the rule in core/holds.py.
    hold: str
    holds_mail: bool
    # None until the inbox has been surveyed.
    found: Survey | None
    for_notice: Choice
    # Why the step before this one failed, or "".
    fault: str


class Publisher:
    def __init__(self, context: Context, roster: Roster, reach: Reach, inbox: Inbox) -> None:
        self._roster, self._reach, self._inbox = roster, reach, inbox
        self._stuck = Stuck(context)

    def publish(self, standing: Standing) -> float:
        """Returns when to publish again if nothing changes before then."""
        record, found = self._reach.record, standing.found
        self._roster.amend(record.key, held=standing.hold, holds_mail=standing.holds_mail)
        if found is None:
            return math.inf
        channel = record.channel if self._reach.is_connecting() else standing.for_notice.channel
        self._roster.amend(record.key, mail=self._mail(standing, found), channel=channel)
        at_rest = record.case.state not in BUSY or record.case.winner is None
        return self._stuck.review(record.as_agent(), _waits(standing, found), at_rest=at_rest)

    def _mail(self, standing: Standing, found: Survey) -> Mail:
        (channel, refusal), session = standing.for_notice, self._reach.session
        # If a session can never be typed into, show that even before any mail is waiting.
        blind = channel == KEYS and session and not session.profile
        held = refusal.cause if refusal and (found.waiting or blind) else ""
        counts = len(found.unread), len(found.unconfirmed)
        return Mail(self._inbox.agent, found.status, *counts, found.fault or standing.fault or held)


def _waits(standing: Standing, found: Survey) -> list[Wait]:
    """Returns the deliveries that a person should hear of, if they go on waiting."""
    waits = [Wait(id, True, why) for id, why in standing.prompts.items() if why != rules.QUEUED]
    if found.unconfirmed:
        waits.append(Wait(found.unconfirmed[0], False, rules.NOT_TAKEN))
    elif found.waiting and found.status not in ("busy", "dnd") and not standing.holds_mail:
        why = standing.for_notice.held or Refused("its session host has not typed the notice")
        waits.append(Wait(found.waiting[0], False, why))
    return waits
