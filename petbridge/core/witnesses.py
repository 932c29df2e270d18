"""Decides an agent's state from its witnesses: its channel, hooks, terminal and process.

Hooks know most but miss things: an API error, Esc, a kill. So each witness keeps its last claim,
and `OVERRULES` says when a claim from a channel or the terminal beats the hooks' claim. An exit
beats all. Claims are ordered by arrival, never by the clock, and time alone changes nothing.
`weigh` is the entry point.
"""

from enum import Enum, StrEnum, auto

from msgspec import Struct
from msgspec.structs import replace

from petbridge.core.agents import State
from petbridge.core.hook_turns import ASKING, ENDINGS, HookTurn, follow
from petbridge.core.hooks import Hook, Step
from petbridge.core.requests import ON_SCREEN, REMINDED, Request

IDLE, WORKING, WAITING = State.IDLE, State.WORKING, State.WAITING
DONE, ERROR = State.DONE, State.ERROR
BUSY = (WORKING, WAITING)


class Witness(StrEnum):
    # What the program says through its own interface. It reports a turn's result as a hook would.
    CHANNEL = "channel"
    HOOKS = "hooks"
    # Stands in for a hook that the vendor does not send, as after an API error or Esc.
    TRANSCRIPT = "transcript"
    # What the program tells its terminal with OSC 7501.
    REPORT = "report"
    # The program's status file, read outside a session. It never says `done` or `error`.
    STATUS = "status"
    SCREEN = "screen"
    # A menu on the screen that is known to wait for a person, although the turn has ended.
    MENU = "menu"
    PROCESS = "process"


class When(Enum):
    ALWAYS = auto()
    NEWER = auto()
    NEVER = auto()


ALWAYS, NEWER, NEVER = When

# When another witness's claim beats the hooks, by the hooks' state. The first to beat them wins.
# fmt: off
_HOOKS_SAY =                    (None,   IDLE,   WORKING, WAITING, DONE,   ERROR)
OVERRULES = {
    (Witness.CHANNEL, WAITING): (ALWAYS, ALWAYS, ALWAYS,  ALWAYS,  ALWAYS, ALWAYS),
    (Witness.CHANNEL, WORKING): (ALWAYS, ALWAYS, ALWAYS,  NEWER,   ALWAYS, ALWAYS),
    (Witness.CHANNEL, DONE):    (ALWAYS, NEWER,  NEWER,   NEWER,   NEWER,  NEVER),
    (Witness.CHANNEL, ERROR):   (ALWAYS, NEWER,  NEWER,   NEWER,   NEWER,  NEWER),
    (Witness.CHANNEL, IDLE):    (ALWAYS, ALWAYS, NEWER,   NEWER,   NEVER,  NEVER),
    (Witness.REPORT, WAITING):  (ALWAYS, ALWAYS, ALWAYS,  ALWAYS,  ALWAYS, ALWAYS),
    (Witness.REPORT, WORKING):  (ALWAYS, ALWAYS, ALWAYS,  NEWER,   ALWAYS, ALWAYS),
    (Witness.REPORT, DONE):     (ALWAYS, NEWER,  NEWER,   NEWER,   NEWER,  NEVER),
    (Witness.REPORT, ERROR):    (ALWAYS, NEWER,  NEWER,   NEWER,   NEWER,  NEWER),
    (Witness.REPORT, IDLE):     (ALWAYS, NEWER,  NEWER,   NEWER,   NEWER,  NEWER),
    (Witness.STATUS, WAITING):  (NEVER,  NEVER,  ALWAYS,  ALWAYS,  NEVER,  NEVER),
    (Witness.STATUS, WORKING):  (ALWAYS, NEVER,  NEVER,   NEWER,   ALWAYS, NEVER),
    (Witness.STATUS, IDLE):     (ALWAYS, NEVER,  NEWER,   NEWER,   NEVER,  NEVER),
    (Witness.MENU, WAITING):    (ALWAYS, ALWAYS, ALWAYS,  ALWAYS,  ALWAYS, ALWAYS),
    (Witness.SCREEN, WAITING):  (ALWAYS, NEVER,  ALWAYS,  ALWAYS,  NEVER,  NEVER),
    (Witness.SCREEN, WORKING):  (ALWAYS, NEWER,  NEVER,   NEWER,   NEVER,  NEVER),
    (Witness.SCREEN, DONE):     (ALWAYS, NEVER,  NEVER,   NEVER,   NEVER,  NEVER),
    (Witness.SCREEN, ERROR):    (ALWAYS, NEVER,  NEVER,   NEVER,   NEVER,  NEVER),
    (Witness.SCREEN, IDLE):     (ALWAYS, NEVER,  NEWER,   NEWER,   NEVER,  NEVER),
}
# fmt: on


class Claim(Struct, frozen=True):
    witness: Witness
    state: State
    # What was seen, in a few fixed words.
    evidence: str
    at: float
    order: int


class Heard(Struct, frozen=True):
    hook: Hook
    witness: Witness = Witness.HOOKS


class Reported(Struct, frozen=True):
    """A state that the program itself reports. None withdraws its last report."""

    state: State | None
    evidence: str = ""
    witness: Witness = Witness.REPORT


# The evidence text for a `done` that means only that the turn is over, with an unknown outcome.
NO_OUTCOME = "the input box, back after a turn, with no sign of how that went"


class Shown(Struct, frozen=True):
    """The screen changed. `state` is None unless it shows a dialog, work or an idle input box."""

    state: State | None
    evidence: str = ""
    witness: Witness = Witness.SCREEN


class Held(Struct, frozen=True):
    """The requests whose hooks wait for an approver, so that no dialog shows them."""

    requests: tuple[Request, ...]


class Answered(Struct, frozen=True):
    request: Request


class Forgotten(Struct, frozen=True):
    """The channel that opened this request has stopped tracking it. Its dialog may still be up."""

    request: Request


class Exited(Struct, frozen=True):
    evidence: str
    on_purpose: bool = False


Evidence = Heard | Reported | Shown | Held | Answered | Forgotten | Exited


class Case(Struct, frozen=True, omit_defaults=True):
    """What each witness last said of one agent, and the state that follows from that."""

    # Until a witness says otherwise, a running agent counts as working.
    state: State = WORKING
    winner: Witness | None = None
    # `moment` increases with each new state, turn or request. A moment is `quiet`, and raises no
    # notification, if it only returns to a result that the person was already notified of.
    moment: int = 0
    quiet: bool = False
    gone: bool = False

    turn: HookTurn = HookTurn()
    channel: Claim | None = None
    hooks: Claim | None = None
    report: Claim | None = None
    screen: Claim | None = None
    exit: Claim | None = None
    held: tuple[Request, ...] = ()
    order: int = 0
    # The result (done or error) already announced since the agent last worked.
    told: State | None = None
    # The dialog on the terminal was answered already. When it closes, other requests stay open.
    answered: bool = False
    # An exit is not a crash if the program announced it, or never became ready.
    leaving: bool = False
    ready: bool = False

    @property
    def terminal(self) -> Claim | None:
        """The most reliable claim about what the agent's terminal shows."""
        return self.channel or self.report or self.screen

    @property
    def hides_outcome(self) -> bool:
        is_by_screen = self.state is DONE and self.winner is Witness.SCREEN
        return is_by_screen and self.screen is not None and self.screen.evidence == NO_OUTCOME

    @property
    def in_dialog(self) -> bool:
        return self.terminal is not None and self.terminal.state is WAITING

    @property
    def requests(self) -> tuple[Request, ...]:
        """The subjects of its open requests: those that hooks named, or else the dialog shown."""
        unnamed = self.state is WAITING and (not self.answered or self.winner is Witness.MENU)
        return self.turn.requests or ((ON_SCREEN,) if unnamed else ())


def weigh(before: Case, new_evidence: Evidence, at: float) -> Case:
    """Returns the case updated with one piece of evidence. `at` is stored, but decides nothing."""
    if before.exit:
        return before
    case = _take(replace(before, order=before.order + 1), new_evidence, at)
    winner = winning_claim(case)
    state = winner.state if winner else WORKING
    # After `/compact` a program reports a result, or repeats its last one. Neither should notify.
    if state in (DONE, ERROR) and case.turn.compacting and not case.exit:
        state = IDLE
    again = state is before.state and _is_another(before, case, new_evidence)
    told = None if again or state is WORKING else case.told
    moved = again or state is not before.state
    return replace(
        case,
        state=state,
        winner=winner.witness if winner else None,
        moment=case.moment + moved,
        quiet=state is told if moved else case.quiet,
        told=state if state in (DONE, ERROR) else told,
        ready=case.ready or bool(case.hooks) or (winner is not None and state is not WAITING),
    )


def winning_claim(case: Case) -> Claim | None:
    hooks = case.hooks
    if case.exit or any(request in case.held for request in case.turn.requests):
        return case.exit or hooks
    # A start-up menu is drawn by a program that reports itself idle.
    if not hooks and not case.ready and case.screen and case.screen.state is WAITING:
        return case.screen
    for claim in _challengers(case):
        when = OVERRULES[claim.witness, claim.state][_HOOKS_SAY.index(hooks and hooks.state)]
        if when is ALWAYS or (when is NEWER and hooks and claim.order > hooks.order):
            return claim
    return hooks


def _challengers(case: Case) -> list[Claim]:
    """The claims that may beat the hooks', the best first."""
    if case.screen and case.screen.witness is Witness.MENU:
        return [case.screen]
    # If the program reports its own state, ignore a busy screen. An idle screen still counts.
    screen = None if case.report and case.screen and case.screen.state in BUSY else case.screen
    shown, channel = [claim for claim in (case.report, screen) if claim], case.channel
    if channel is None:
        return shown
    # The terminal may show a side view, so it adds only a dialog that the channel cannot see.
    dialogs = [
        claim
        for claim in shown
        if claim.state is WAITING and (channel.state not in BUSY or claim.order > channel.order)
    ]
    agreeing = [claim for claim in shown if claim.state is channel.state]
    return [channel] if channel.state is WAITING else [*dialogs, channel, *agreeing]


def _is_another(before: Case, case: Case, new_evidence: Evidence) -> bool:
    """Whether an unchanged state has a new reason: another request, or another turn."""
    if isinstance(new_evidence, Reported):
        return not case.hooks and new_evidence.state is before.state is not WORKING
    if not isinstance(new_evidence, Heard):
        return False
    if before.state is WAITING:
        known = [request for request in before.turn.requests if request != REMINDED]
        is_new = any(request not in (*known, REMINDED) for request in case.turn.requests)
        return is_new and (bool(known) or before.answered)
    ends_another = new_evidence.hook.step in ENDINGS and case.turn.id != before.turn.id
    return ends_another and before.turn.ended and not case.report


def _take(case: Case, new_evidence: Evidence, at: float) -> Case:
    def claim(witness: Witness, state: State | None, evidence: str) -> Claim | None:
        return Claim(witness, state, evidence, at, case.order) if state else None

    match new_evidence:
        case Heard(hook, witness):
            if (turn := follow(case.turn, hook)) is None:
                return case
            new = claim(witness, turn.state, hook.name)
            # A hook that only ends something must not overrule a terminal that saw the turn end.
            if new and case.hooks and not _is_sign_of_state(case.turn, turn, hook):
                new = replace(new, order=case.hooks.order)
            if new and case.hooks and turn.requests and hook.step not in ASKING:
                new = replace(case.hooks, order=new.order)
            answered = case.answered or (
                case.in_dialog and len(turn.requests) < len(case.turn.requests)
            )
            leaving = hook.step is Step.END
            return replace(case, turn=turn, hooks=new, answered=answered, leaving=leaving)
        case Reported(state, evidence, Witness.CHANNEL):
            told = replace(case, channel=claim(Witness.CHANNEL, state, evidence))
            # Losing the channel says nothing of whether a dialog was answered.
            return _after_terminal(case, told) if state else told
        case Reported(state, evidence, witness):
            # A program clears its report as it exits. Count it as idle, whatever older hooks said.
            if not state and case.report and case.report.state not in BUSY:
                state, evidence = IDLE, "cleared"
            told = replace(
                case, report=_backdate_idle_report(claim(witness, state, evidence), case)
            )
            return told if case.channel else _after_terminal(case, told)
        case Shown(state, evidence, witness):
            shown = replace(case, screen=claim(witness, state, evidence))
            is_outranked = case.channel or (case.report and state is not IDLE)
            return shown if is_outranked else _after_terminal(case, shown)
        case Held(requests):
            # The dialog is about to come up, so an earlier "working" must not win meanwhile.
            if case.hooks and case.terminal and case.terminal.state is WORKING:
                case = replace(case, hooks=replace(case.hooks, order=case.order))
            return replace(case, held=requests)
        case Answered(request) | Forgotten(request):
            others = tuple(other for other in case.turn.requests if other != request)
            answered = case.in_dialog and isinstance(new_evidence, Answered)
            return replace(_with_requests(case, others), answered=answered)
        case Exited(evidence, on_purpose):
            crashed = case.state in BUSY and case.ready and not (on_purpose or case.leaving)
            ending = claim(Witness.PROCESS, ERROR if crashed else IDLE, evidence)
            return replace(_with_requests(case, ()), exit=ending, gone=not crashed, told=None)


def _backdate_idle_report(report: Claim | None, case: Case) -> Claim | None:
    """Backdates an idle report that ends a failed turn, so that it does not erase the error."""
    last, has_failed = case.report, case.hooks and case.hooks.state is ERROR
    if report and last and has_failed and report.state is IDLE and last.state in BUSY:
        return replace(report, order=last.order)
    return report


def _is_sign_of_state(before: HookTurn, after: HookTurn, hook: Hook) -> bool:
    if hook.subagent or hook.step in (Step.TOOL_END, Step.REMINDER, Step.START):
        return any(request not in before.requests for request in after.requests)
    return True


def _after_terminal(before: Case, case: Case) -> Case:
    """Closes requests when their dialog goes, since no hook reports an answer at the keyboard."""
    if case.in_dialog:
        return replace(case, answered=False)
    at_rest = case.terminal is not None and case.terminal.state not in BUSY
    if at_rest or (before.in_dialog and not before.answered):
        # A channel closes its own requests, and may have opened the next before this dialog closed.
        kept = (r for r in case.turn.requests if r in case.held or (r.by_channel and not at_rest))
        case = _with_requests(case, tuple(kept))
    return replace(case, answered=False)


def _with_requests(case: Case, requests: tuple[Request, ...]) -> Case:
    turn = replace(case.turn, requests=requests)
    hooks = case.hooks and replace(case.hooks, state=turn.state or WORKING)
    return replace(case, turn=turn, hooks=hooks)
