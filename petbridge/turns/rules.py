"""Which channel a delivery goes by, and what holds it back. No I/O."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ding.errors import UserError
from ding.mail.survey import Survey
from ding.session import gate
from petbridge.connectors.channel import (
    Ability,
    ChannelKind,
    Delivery,
    Outcome,
    Refused,
    Taken,
    Uncertain,
)
from petbridge.connectors.history import Turn
from petbridge.core.agents import State

MAX_PROMPT_BYTES = 256 * 1024

_BUSY = {State.WORKING: gate.WORKING, State.WAITING: gate.WAITING}
_FIXES = {
    gate.DRAFT: "Send or clear the draft.",
    gate.WAITING: "Answer or close it.",
    gate.NO_BOX: "Go back to its main conversation, in its usual display mode.",
    gate.NO_SUBMIT_KEY: "Bind submit to Enter or a Ctrl key in its key map, and restart it.",
}
# Control characters other than tab and newline. They could end a paste, or act as keys.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

USE_A_SESSION = "Start it with `petbridge pty run`, where it can be typed to."
NOT_TAKEN = Refused(
    "it was sent, but no turn began",
    "Look at its terminal, and check that Enter submits there. Then submit a prompt yourself.",
)
QUEUED = Refused("it waits for its turn in the queue", later=True)


class Option(NamedTuple):
    """One of an agent's channels, and why it will not take a delivery now, if it will not."""

    name: str
    refusal: Refused | None = None


class Choice(NamedTuple):
    # The best channel that has not refused, if any.
    channel: str | None
    # Why the delivery cannot go now.
    held: Refused | None


def choose(options: Sequence[Option], fix: str = "") -> Choice:
    """`options` come best first. `fix` says how an agent with none could get one.

    A channel is passed over only after a definite refusal. One that says "later" keeps its place.
    """
    passed_over = None
    for name, refusal in options:
        if refusal is None or refusal.later:
            return Choice(name, refusal)
        # Report the best channel's refusal, unless only a later channel's has a fix.
        if passed_over is None or (refusal.fix and not passed_over.fix):
            passed_over = refusal
    return Choice(None, passed_over or Refused("no channel can start a turn in this agent", fix))


def while_busy(state: State) -> Refused | None:
    """A delivery waits for the turn to end. The session host decides this for keys."""
    return not_now(_BUSY.get(state))


def not_now(cause: str | None) -> Refused | None:
    return Refused(cause, _FIXES.get(cause, ""), later=True) if cause else None


def inbox_hold(found: Survey) -> Refused | None:
    """Returns the inbox's hold on notices: its status, `max_per_hour` or a fault. Prompts pass."""
    if not found.held:
        return None
    limited = "max_per_hour" in found.held
    return Refused(found.held, "Wait, or raise [ding] max_per_hour." if limited else "", later=True)


def outcome_by_turns(text: str, turns: Sequence[Turn], sent: float, resumed: float) -> Outcome:
    """Decides from the transcript whether a prompt arrived, if its agent exited with no receipt.

    `turns` are the transcript's turns that were active since the prompt was sent.
    """
    between = [turn for turn in turns if not turn.at or sent <= turn.at < resumed]
    if own := [turn for turn in between if text.strip() in turn.prompt]:
        return Taken(own[0].id)
    # It may have joined a turn that was running, or the vendor may have reworded it.
    if between or any(text.strip() in turn.prompt for turn in turns):
        return Uncertain(NOT_TAKEN.cause)
    return Refused("it never arrived")


def typing_objection(text: str, *, takes_paths: bool = False) -> str:
    """Why `text` would not stay text if it were pasted into an input box."""
    is_path = takes_paths and re.match(r"\s*/[^/\s]+/", text)
    if (first := text.lstrip()[:1]) in ("!", "/") and not is_path:
        return f"typed text that starts with {first} runs a command"
    if _CONTROLS.search(text):
        return "typed text cannot hold control characters"
    if text.rstrip().endswith("\\"):
        return "typed text that ends with a backslash is not submitted"
    return ""


def require_a_way(name: str, kinds: Sequence[ChannelKind], prompt: Delivery) -> None:
    """Raises UserError if no channel could ever carry the prompt, which would block the queue."""
    objections = [kind.objection(prompt) for kind in kinds if Ability.DELIVER in kind.can]
    if not objections:
        raise UserError(f"No channel can start a turn in {name}. {USE_A_SESSION}")
    if all(objections):
        raise UserError(f"{name} cannot take that prompt: {objections[0]}. Reword it.")


def checked_prompt(text: str) -> str:
    """Validates a prompt, and returns it with no BOM and with LF line ends. Raises UserError."""
    text = text.removeprefix("\N{BYTE ORDER MARK}").replace("\r\n", "\n")
    try:
        size = len(text.encode())
    except UnicodeEncodeError:
        raise UserError("A prompt must be valid UTF-8.") from None
    if not text.strip():
        raise UserError("The prompt is empty.")
    if size > MAX_PROMPT_BYTES:
        raise UserError(
            f"The prompt is over {MAX_PROMPT_BYTES // 1024} KiB. "
            "Put the text in a file, and name the file in the prompt."
        )
    return text
