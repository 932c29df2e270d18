"""An agent's state according to its hooks alone. Hooks can arrive late, twice and out of order.

A turn's phase is kept separately from its open requests: a background subagent can ask after the
turn has ended, and the phase must still be known once that request is answered.
"""

from msgspec import Struct, field
from msgspec.structs import replace

from petbridge.core.agents import State
from petbridge.core.hooks import Hook, Step
from petbridge.core.requests import REMINDED, Request

IDLE, WORKING, DONE, ERROR = State.IDLE, State.WORKING, State.DONE, State.ERROR

# The phase after a step, by the phase before it. None is "no hook yet".
# fmt: off
_BEFORE =             (None,    IDLE,    WORKING, DONE,    ERROR)
TRANSITIONS = {
    Step.START:       (IDLE,    IDLE,    WORKING, DONE,    ERROR),
    Step.PROMPT:      (WORKING, WORKING, WORKING, WORKING, WORKING),
    Step.TOOL:        (WORKING, WORKING, WORKING, WORKING, WORKING),
    Step.TOOL_END:    (WORKING, IDLE,    WORKING, DONE,    ERROR),
    Step.PERMISSION:  (WORKING, WORKING, WORKING, WORKING, WORKING),
    Step.QUESTION:    (WORKING, WORKING, WORKING, WORKING, WORKING),
    Step.REMINDER:    (WORKING, IDLE,    WORKING, DONE,    ERROR),
    Step.PAUSE:       (WORKING, WORKING, WORKING, WORKING, WORKING),
    Step.CONTINUE:    (WORKING, WORKING, WORKING, WORKING, WORKING),
    Step.STOP:        (DONE,    DONE,    DONE,    DONE,    DONE),
    Step.FAILURE:     (ERROR,   ERROR,   ERROR,   ERROR,   ERROR),
    Step.INTERRUPT:   (IDLE,    IDLE,    IDLE,    IDLE,    IDLE),
    Step.COMPACT:     (WORKING, WORKING, WORKING, WORKING, WORKING),
    Step.COMPACT_END: (IDLE,    IDLE,    WORKING, DONE,    ERROR),
    Step.CLEAR:       (IDLE,    IDLE,    IDLE,    IDLE,    IDLE),
    Step.END:         (IDLE,    IDLE,    IDLE,    IDLE,    IDLE),
}
# fmt: on
ENDINGS = (Step.STOP, Step.FAILURE, Step.INTERRUPT)
ASKING = (Step.PERMISSION, Step.QUESTION, Step.REMINDER)
# The steps where a reply to the hook can make the agent continue its turn.
STOPS = (Step.STOP, Step.PAUSE, Step.CONTINUE)
_WORK = (Step.TOOL, Step.PERMISSION, Step.QUESTION)
# These steps concern the whole conversation, so the turn id in their payload is ignored.
_TURNLESS = (Step.START, Step.CLEAR, Step.END)

REMEMBERED = 16
MAX_REQUESTS = 32


class HookTurn(Struct, frozen=True, omit_defaults=True):
    phase: State | None = None
    id: str = ""
    ended: bool = False
    # The turn is only a `/compact`, so its end does not count as `done`.
    compacting: bool = False
    # The turn has stopped, and is waiting for its background work.
    paused: bool = False
    # The subjects of its open requests, oldest first.
    requests: tuple[Request, ...] = field(default=(), name="asks")
    # The ids of recent earlier turns, and the digests of this turn's recent tool calls.
    past: tuple[str, ...] = ()
    calls: tuple[str, ...] = ()

    @property
    def state(self) -> State | None:
        return State.WAITING if self.requests else self.phase


def follow(turn: HookTurn, hook: Hook) -> HookTurn | None:
    """The turn after `hook`. None if the hook is stale, or says nothing about state."""
    if hook.step is Step.NOTHING:
        return None
    if hook.subagent:
        return replace(
            turn, phase=turn.phase or WORKING, requests=_requests_after(turn.requests, hook)
        )
    is_new = _names_new_turn(turn, hook)
    if not is_new and _is_stale(turn, hook):
        return None
    phase = TRANSITIONS[hook.step][_BEFORE.index(turn.phase)]
    compacting = turn.compacting and hook.step in (Step.COMPACT, Step.COMPACT_END)
    if hook.step is Step.COMPACT and (is_new or turn.phase is not WORKING):
        compacting = True
    if hook.step is Step.COMPACT_END and compacting:
        phase = IDLE
    calls = () if is_new or (hook.step is Step.PROMPT and not hook.turn) else turn.calls
    return HookTurn(
        phase=phase,
        id=hook.turn if is_new else turn.id,
        ended=hook.step in ENDINGS or (turn.ended and phase is not WORKING and not is_new),
        compacting=compacting,
        paused=hook.step is Step.PAUSE or (turn.paused and hook.step is Step.TOOL_END),
        requests=_requests_after(turn.requests, hook),
        past=_remember(turn.past, turn.id) if is_new else turn.past,
        calls=_remember(calls, hook.request),
    )


def _names_new_turn(turn: HookTurn, hook: Hook) -> bool:
    return hook.step not in _TURNLESS and hook.turn not in ("", turn.id, *turn.past)


def _is_stale(turn: HookTurn, hook: Hook) -> bool:
    if hook.step in _TURNLESS:
        return False
    if hook.turn in turn.past:
        return True
    if not turn.ended:
        # A prompt typed mid-turn carries that turn's id, and must not close an open request.
        return hook.step is Step.PROMPT and bool(hook.turn and turn.requests)
    # A program may report idle before it reports why the turn failed.
    if hook.step is Step.FAILURE and hook.cause and turn.phase is IDLE:
        return False
    # Only new work reopens a turn, as when someone else's Stop hook has continued it.
    if hook.step in _WORK:
        return hook.request in turn.calls
    if hook.step in (Step.PROMPT, Step.REMINDER):
        return bool(hook.turn)
    return hook.step not in (Step.TOOL_END, Step.COMPACT, Step.CONTINUE)


def _requests_after(requests: tuple[Request, ...], hook: Hook) -> tuple[Request, ...]:
    if hook.step is Step.REMINDER:
        return requests or (REMINDED,)
    if hook.step in ASKING:
        new = Request.of(hook)
        if new in requests or any(_stands_for(asked, new) for asked in requests):
            return requests
        others = (asked for asked in requests if asked != REMINDED and not _stands_for(new, asked))
        return (*others, new)[-MAX_REQUESTS:]
    return tuple(asked for asked in requests if not _closes(hook, asked))


def _stands_for(one: Request, other: Request) -> bool:
    """Whether `one`, opened by a channel, is the same request as `other`, opened by a hook."""
    is_alike = one.tool == other.tool and bool(one.subagent) == bool(other.subagent)
    return is_alike and one.by_channel and not other.by_channel


def _closes(hook: Hook, asked: Request) -> bool:
    if hook.step in (Step.CLEAR, Step.END):
        return True
    if hook.subagent != asked.subagent:
        return False
    if hook.step is Step.TOOL_END:
        return asked.call in ("", hook.request) or not hook.request
    if hook.step is Step.TOOL:
        return not asked.call
    return hook.step in (Step.PROMPT, Step.PAUSE, Step.CONTINUE, *ENDINGS)


def _remember(known: tuple[str, ...], new: str) -> tuple[str, ...]:
    return (*known, new)[-REMEMBERED:] if new and new not in known else known
