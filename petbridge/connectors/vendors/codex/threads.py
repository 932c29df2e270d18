"""What an app-server's threads and turns mean. A thread is a conversation, or serves one."""

from collections.abc import Iterable
from enum import Enum, auto

from msgspec import Struct

from petbridge.connectors.payload import MAX_PATH, Payload, at, items, text
from petbridge.core.agents import State
from petbridge.core.hooks import Step

_ENDINGS = {"completed": Step.STOP, "failed": Step.FAILURE, "interrupted": Step.INTERRUPT}

# The tool name that Codex's hooks use, by item type.
TOOLS = {
    "commandExecution": "Bash",
    "fileChange": "apply_patch",
    "mcpToolCall": "mcp",
    "webSearch": "web_search",
}


class Role(Enum):
    MAIN = auto()
    SUBAGENT = auto()
    # A `/side` chat. It may need a person, but its work is not the conversation's.
    SIDE = auto()
    # An internal thread of Codex, such as one that generates a title.
    HIDDEN = auto()


class Thread(Struct):
    id: str
    role: Role
    parent: str = ""
    cwd: str = ""
    rollout: str = ""
    state: State = State.IDLE

    @classmethod
    def of(cls, described: object) -> "Thread":
        source, forked_from = at(described, "threadSource"), text(at(described, "forkedFromId"))
        ephemeral = at(described, "ephemeral")
        role, parent = Role.HIDDEN, text(at(described, "parentThreadId"))
        if source == "tui_side_chat" or (source == "user" and ephemeral and forked_from):
            role, parent = Role.SIDE, forked_from
        elif parent and source in ("subagent", None):
            role = Role.SUBAGENT
        elif not parent and not ephemeral and source in ("user", None):
            role = Role.MAIN
        return cls(
            text(at(described, "id")),
            role,
            parent,
            text(at(described, "cwd"), MAX_PATH),
            text(at(described, "path"), MAX_PATH),
            state_of(at(described, "status")),
        )

    @property
    def busy(self) -> bool:
        return self.state is not State.IDLE


def state_of(status: object) -> State:
    """Any status but "active" is idle. How the last turn ended is read from the turn itself."""
    if at(status, "type") != "active":
        return State.IDLE
    return State.WAITING if at(status, "activeFlags") else State.WORKING


def state_of_family(family: Iterable[Thread]) -> tuple[State, str]:
    """The state of a conversation with the threads that serve it, and the evidence."""
    busy = {(thread.state, thread.role) for thread in family if thread.busy}
    if any(state is State.WAITING for state, _ in busy):
        return State.WAITING, "a request is open"
    if (State.WORKING, Role.MAIN) in busy:
        return State.WORKING, "a turn is running"
    if (State.WORKING, Role.SUBAGENT) in busy:
        return State.WORKING, "a subagent is running"
    return State.IDLE, "no turn is running"


def ending_of(turn: Payload) -> Step | None:
    """The step that ended a turn. None while it runs, and for `/compact`, which has no result."""
    step = _ENDINGS.get(text(turn.get("status")))
    kinds = {at(item, "type") for item in items(turn.get("items"))}
    return None if step is Step.STOP and not kinds & {"userMessage", "agentMessage"} else step


def tool_of(item: object) -> str:
    """An item's tool name as Codex's hooks would give it. Empty if the item is not a tool call."""
    kind = text(at(item, "type"))
    if kind == "mcpToolCall":
        return text(f"mcp__{at(item, 'server')}__{at(item, 'tool')}")
    return TOOLS.get(kind) or text(at(item, "tool"))


def turn_with(message_id: str, turns: Iterable[Payload]) -> str:
    """The id of the turn in `turns` that this message began, or an empty string."""
    for turn in turns:
        if any(at(item, "clientId") == message_id for item in items(turn.get("items"))):
            return text(turn.get("id"))
    return ""
