"""Whether a notice may be typed now. No I/O; times are in seconds, on any one clock.

The inbox's status and `max_per_hour` are not here: the claim in the ledger checks those.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from ding.terminal.facts import Report, View
from ding.terminal.input import PASTE_END, PASTE_START
from ding.terminal.profiles import Profile

TYPING_SECONDS = 2.0
QUIET_SECONDS = 1.0
# A box that is being redrawn is empty for a moment, draft or no draft.
SETTLE_SECONDS = 0.15
# Straight after a paste, a program may treat the submit key as part of the paste. On a busy machine
# that lasts until well after the paste is drawn.
PASTE_SECONDS = 0.8
# A program that has not reported itself ready in this time is a version that never reports.
LOADING_SECONDS = 20.0
# A notice that has stood in the box for this long, untouched, was not taken.
NOT_TAKEN_SECONDS = 5.0

NO_PROFILE = "no profile for this program; run it with --profile plain to allow typing"
NO_SUBMIT_KEY = "the program's key map has no submit key that can be sent safely"
WAITING = "a dialog is open"
WORKING = "the agent is working"
DRAFT = "there is a draft in the input box"
NO_BOX = "the input box is not on screen"
_BY_VIEW = {"working": WORKING, "draft": DRAFT, "unknown": NO_BOX}


@dataclass
class Facts:
    profile: Profile | None = None
    report: Report | None = None
    blocked: bool = False  # by any report, a subagent's included
    veto: str | None = None
    banner: bool = False
    view: View = "unknown"
    view_at: float = -math.inf
    pastes: bool = False  # whether the program has turned on bracketed paste
    secret: bool = False  # whether the tty takes a line without echoing it
    unsent: bool = False  # whether a key has been typed since the last Enter
    unshown: bool = False  # whether text has been typed since the last output
    has_worked: bool = False  # whether this run of the program has begun a turn
    typed_at: float = -math.inf
    output_at: float = -math.inf
    notice_at: float = -math.inf  # when a notice was typed; reset when its turn starts
    entered_at: float = -math.inf  # when a person entered a prompt; reset when its turn starts


class Hold(NamedTuple):
    reason: str
    until: float = math.inf  # when the hold expires by itself


def hold(facts: Facts, now: float) -> Hold | None:
    if facts.profile is None:
        return Hold(NO_PROFILE)
    if not facts.profile.submit:
        return Hold(NO_SUBMIT_KEY)
    veto = None if facts.report else facts.veto
    if facts.banner:
        return Hold("a permission request is waiting")
    if facts.blocked or facts.view == "dialog" or veto == "waiting":
        return Hold(WAITING)
    if veto or (facts.report and facts.report.state == "working"):
        return Hold(WORKING)
    waits = [Hold("someone is typing", facts.typed_at + TYPING_SECONDS)]
    if facts.profile.box:
        if facts.view != "empty":
            return Hold(_BY_VIEW[facts.view])
        if not facts.pastes:
            return Hold("the program does not take input yet")
        if facts.unshown:
            return Hold(DRAFT)
        if facts.profile.reports_ready and not (facts.report or facts.has_worked):
            waits.append(Hold("the program is still loading", facts.view_at + LOADING_SECONDS))
        turn_start = facts.profile.turn_start_seconds
        waits.append(Hold("a prompt has just been entered", facts.entered_at + turn_start))
        waits.append(Hold("a notice has just been typed", facts.notice_at + turn_start))
        waits.append(Hold("the screen has just changed", facts.view_at + SETTLE_SECONDS))
    else:
        if facts.secret:
            return Hold("the program is asking for a password")
        if facts.unsent:
            return Hold("a line has been typed and not entered")
        busy_at = max(facts.output_at, facts.notice_at)
        waits.append(Hold("the program is printing", busy_at + QUIET_SECONDS))
    return next((wait for wait in waits if wait.until > now), None)


def submit_at(facts: Facts) -> float | None:
    """When to send the submit key for a notice that was pasted without it. None means never."""
    if facts.typed_at > facts.notice_at or facts.view in ("dialog", "working") or facts.blocked:
        return None
    return facts.view_at + PASTE_SECONDS if facts.view == "draft" else math.inf


def erase_at(facts: Facts) -> float:
    """When to erase an unsubmitted notice that is alone in the box, and blocks later notices."""
    busy = facts.blocked or facts.banner or (facts.report and facts.report.state == "working")
    if facts.view != "draft" or busy or facts.unshown:
        return math.inf
    return max(facts.view_at, facts.typed_at, facts.notice_at) + NOT_TAKEN_SECONDS


def as_paste(text: str, pastes: bool) -> bytes:
    return PASTE_START + text.encode() + PASTE_END if pastes else text.encode()
