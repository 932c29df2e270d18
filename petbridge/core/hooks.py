"""A hook's payload, reduced to what may be kept. Connectors make these."""

from enum import StrEnum

from msgspec import Struct

from petbridge.core.agents import Usage


class Step(StrEnum):
    """What a hook says happened, in vendor-neutral terms."""

    START = "start"  # A conversation opened, and is idle.
    PROMPT = "prompt"  # New work began.
    TOOL = "tool"  # A tool is about to run, or work goes on.
    TOOL_END = "tool-end"  # A tool ended, well or badly, or a request got its answer.
    PERMISSION = "permission"  # The agent asks to use a tool.
    QUESTION = "question"  # The agent asks something that allow or deny cannot answer.
    REMINDER = "reminder"  # A dialog is up; perhaps one that was reported already.
    PAUSE = "pause"  # The turn stopped, but its background work goes on.
    CONTINUE = "continue"  # The turn was about to end, and our reply to its hook made it go on.
    STOP = "stop"  # The turn ended well.
    FAILURE = "failure"  # The turn ended in an error.
    INTERRUPT = "interrupt"  # The person stopped the turn.
    COMPACT = "compact"  # The agent began to summarise its context.
    COMPACT_END = "compact-end"
    CLEAR = "clear"  # The conversation ended, and the program goes on with another.
    END = "end"  # The program is exiting.
    NOTHING = "nothing"  # A sign of life, perhaps with usage figures.


class Hook(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Holds no prompt, command, tool input or reply, so it may be spooled and stored."""

    source: str
    # The vendor's own name for the event.
    name: str
    step: Step
    session_id: str = ""
    # The conversation's previous id, if it has moved to a new one.
    predecessor: str = ""
    # `turn_id` or `prompt_id`.
    turn: str = ""
    # The id of the subagent that the hook is about, if any.
    subagent: str = ""
    workspace: str = ""
    tool: str = ""
    # A digest of the tool and its input: ties a request to the end of the same tool call.
    request: str = ""
    # The question asks for approval of a plan.
    plan: bool = False
    # Why the turn failed: one of the fixed phrases in `causes`.
    cause: str = ""
    transcript: str = ""
    # This Stop ends a turn that a hook had continued.
    continued: bool = False
    usage: Usage | None = None
