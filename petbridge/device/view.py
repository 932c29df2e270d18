"""The data that is sent to a device. Nothing else about an agent can reach the wire."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import astuple

from petbridge.core.agents import Agent, State, Usage, by_need
from petbridge.core.notifications import Notification, agent_of
from petbridge.core.requests import Request
from petbridge.device.definition import protocol


class View(Struct, frozen=True):
    """The fields of the protocol's `show`."""

    state: str = State.IDLE
    source: str = ""
    name: str = ""
    rest: tuple[int, ...] = (0, 0, 0, 0, 0)
    usage: tuple[int, ...] = (-1, -1, -1)
    ask: str = ""
    tool: str = ""
    queued: int = 0


def view_of(
    agents: Iterable[Agent], approvals: Sequence[Request], unread: Iterable[Notification] = ()
) -> View:
    """Build the view. It shows the oldest request, if any, so that a new one never displaces it."""
    with_unread = {agent_of(notification) for notification in unread}
    ranked = _ranked(agents, with_unread)
    request = approvals[0] if approvals else None
    shown = next((a for a in ranked if not request or a.key == request.agent), None)
    subject = request or shown
    if subject is None:
        return View()
    others = Counter(agent.state for agent in ranked if agent is not shown)
    usage = astuple((shown and shown.usage) or Usage())[:3]
    limits, state = protocol.TEXT_BYTES, shown.state if shown and not request else State.WAITING
    is_read_failure = shown and state is State.ERROR and shown.key not in with_unread
    return View(
        state=State.IDLE if is_read_failure else state,
        source=fit(subject.source, limits["source"]),
        # Not `shown.name`: for an agent outside a session, the name comes from a path or a caller.
        name=fit((shown and shown.session) or "", limits["name"]),
        rest=tuple(min(others[state], protocol.MAX_COUNT) for state in protocol.STATES),
        usage=tuple(-1 if used is None else round(max(0, min(used, 100))) for used in usage),
        ask=request.id if request else "",
        tool=fit_tool(request.tool, limits["tool"]) if request else "",
        queued=min(len(approvals[1:]), protocol.MAX_COUNT),
    )


def _ranked(agents: Iterable[Agent], with_unread: set[str]) -> list[Agent]:
    """Sort agents by need for attention, but put a result that was read after working agents."""

    def can_wait(agent: Agent) -> bool:
        is_result = agent.state in (State.DONE, State.ERROR)
        return agent.state is State.IDLE or (is_result and agent.key not in with_unread)

    return sorted((a for a in by_need(agents) if a.state in protocol.STATES), key=can_wait)


def fit_tool(name: str, limit: int) -> str:
    """Shorten a tool's name to `limit`: drop its MCP server's name, then clip long words.

    Verbs tend to be short, so the verb survives wherever it is in the name.
    """
    own = name.rpartition("__")[2] or name
    clipped = (re.sub(rf"([a-z]{{{kept}}})[a-z]+", r"\1", own) for kept in range(8, 2, -1))
    forms = [name, name.removeprefix("mcp__"), own, *clipped]
    forms.append(forms[-1].replace("_", ""))
    return fit(next((form for form in forms if len(form) <= limit), forms[-1]), limit)


def fit(text: str, limit: int) -> str:
    """Shorten `text` to `limit` bytes of JSON. Cuts the middle: names often differ at the end."""
    data = "".join(c if c.isprintable() and c not in '"\\' else "?" for c in text).encode()
    if len(data) <= limit:
        return data.decode()
    head = limit // 3
    return "..".join(end.decode(errors="ignore") for end in (data[:head], data[head + 2 - limit :]))
