"""The rule that decides whether a queued turn may be sent, and if not, why and until when.

It applies to prompts, mail notices and tasks alike. Every time here is on the wall clock, so a hold
means the same after a restart, a reboot or sleep.
"""

import math
from enum import StrEnum
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from petbridge.core import causes
from petbridge.core.times import LONGEST_WAIT, local_time
from petbridge.core.turns import Origin, Turn

# If a limit's reset time is unknown or proved wrong, retry after the first delay, and double the
# delay each time up to the longest.
FIRST_PROBE_SECONDS, LONGEST_PROBE_SECONDS = 60, 1800
# Trio's clock sees neither a laptop's sleep nor a jump of the wall clock, so code that waits for a
# time of day checks the wall clock this often.
CLOCK_SECONDS = 5.0

CONTINUE = "The usage limit that cut your last turn short should be over. Go on with that work."


class Limit(Struct, frozen=True, kw_only=True):
    """A usage limit that an account has hit. It lasts until a turn on that account succeeds."""

    # The limit's window, such as "5-hour", and its reset time. Empty and 0 if unknown.
    window: str = ""
    resets: float = 0
    # When a turn first hit the limit, when one last hit it, and when to try again.
    since: float
    hit: float
    retry: float
    tries: int = 0

    def words(self, now: float) -> str:
        """Describes the limit, as a phrase to follow the word "hit"."""
        name = f"the {self.window} limit" if self.window else "a usage limit"
        is_known = self.resets > self.hit
        return f"{name}, which resets at {local_time(self.resets, now)}" if is_known else name


def reached(earlier: Limit | None, window: str, resets: float, now: float) -> Limit:
    """Returns the limit, new or updated from `earlier`, after a turn has hit it."""
    resets = resets if resets < now + LONGEST_WAIT else 0
    if earlier and resets <= now < earlier.resets:
        window, resets = earlier.window, earlier.resets
    since, tries = (earlier.since, earlier.tries) if earlier else (now, 0)
    retry = resets if resets > now else now + _pause(tries)
    return Limit(window=window, resets=resets, since=since, hit=now, retry=retry, tries=tries)


def tried(limit: Limit, now: float) -> Limit:
    """Returns the limit after a turn was sent to test it, with the next retry pushed back."""
    return replace(limit, tries=limit.tries + 1, retry=now + _pause(limit.tries + 1))


def _pause(tries: int) -> float:
    return min(FIRST_PROBE_SECONDS * 2.0 ** min(tries, 16), LONGEST_PROBE_SECONDS)


Standing = Literal["working", "succeeded", "failed", "stopped"]


class Earlier(NamedTuple):
    """The agent or task that an `--after` names."""

    name: str
    standing: Standing


class Facts(NamedTuple):
    name: str
    # The agent's last turn with a result (done or failed), if that result was a failure.
    failure: Turn | None = None
    limit: Limit | None = None
    earlier: Earlier | None = None
    is_being_handed_off: bool = False


class Reason(StrEnum):
    FAILURE = "failure"
    LIMIT = "limit"
    AFTER = "after"
    # The earlier agent has ended or failed, so nothing changes until a person acts.
    STRANDED = "stranded"
    AT = "at"
    HANDOFF = "handoff"


class Hold(NamedTuple):
    reason: Reason
    cause: str
    fix: str = ""
    # When the hold may expire on its own.
    until: float = math.inf


def hold_of(turn: Turn, facts: Facts, now: float) -> Hold | None:
    name, failure, limit, earlier, is_being_handed_off = facts
    release = f"`petbridge prompt {name} --release`"
    if earlier and earlier.standing == "working":
        return Hold(Reason.AFTER, f"it waits for {earlier.name} to finish")
    if earlier and earlier.standing != "succeeded":
        how = "has failed" if earlier.standing == "failed" else "was stopped before it finished"
        fix = f"It goes once {earlier.name} has finished a turn, or after {release}."
        return Hold(Reason.STRANDED, f"it waits for {earlier.name}, which {how}", fix)
    if now < turn.not_before:
        cause = f"it waits until {local_time(turn.not_before, now)}"
        return Hold(Reason.AT, cause, until=turn.not_before)
    if turn.origin is Origin.CONTINUE:
        return None
    if is_being_handed_off:
        return Hold(Reason.HANDOFF, f"{name} is being handed off")
    if limit:
        fix = f"petbridge tries again at {local_time(limit.retry, now)}, or now with {release}."
        return Hold(Reason.LIMIT, f"its account hit {limit.words(now)}", fix)
    if failure and not failure.is_released and turn.at <= failure.ended:
        cause = f"an earlier turn of {name} {failure.cause or causes.UNKNOWN}"
        return Hold(Reason.FAILURE, cause, f"Send a new prompt first, or run {release}.")
    return None
