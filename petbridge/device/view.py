"""All that a device is ever told. Nothing else about an agent can reach the wire."""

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
    """The oldest request if there is one, so that a new one never displaces it."""
    ranked = _ranked(agents, {agent_of(notification) for notification in unread})
    request = approvals[0] if approvals else None
    shown = next((a for a in ranked if not request or a.key == request.agent), None)
    subject = request or shown
    if subject is None:
        return View()
    others = Counter(agent.state for agent in ranked if agent is not shown)
    usage = astuple((shown and shown.usage) or Usage())
    limits = protocol.TEXT_BYTES
    return View(
        state=shown.state if shown and not request else State.WAITING,
        source=fit(subject.source, limits["source"]),
        # Not `shown.name`: outside a session that comes from a path or from a caller.
        name=fit((shown and shown.session) or "", limits["name"]),
        rest=tuple(min(others[state], protocol.MAX_COUNT) for state in protocol.STATES),
        usage=tuple(-1 if used is None else round(max(0, min(used, 100))) for used in usage),
        ask=request.id if request else "",
        tool=fit_tool(request.tool, limits["tool"]) if request else "",
        queued=min(len(approvals[1:]), protocol.MAX_COUNT),
    )


def _ranked(agents: Iterable[Agent], with_unread: set[str]) -> list[Agent]:
    """By need, except that a result which has been read gives way to work."""

    def can_wait(agent: Agent) -> bool:
        is_result = agent.state in (State.DONE, State.ERROR)
        return agent.state is State.IDLE or (is_result and agent.key not in with_unread)

    return sorted((a for a in by_need(agents) if a.state in protocol.STATES), key=can_wait)


def fit_tool(name: str, limit: int) -> str:
    """Drops an MCP server's name, then clips long words. A verb is short, wherever it stands."""
    own = name.rpartition("__")[2] or name
    clipped = (re.sub(rf"([a-z]{{{kept}}})[a-z]+", r"\1", own) for kept in range(8, 2, -1))
    forms = [name, name.removeprefix("mcp__"), own, *clipped]
    forms.append(forms[-1].replace("_", ""))
    return fit(next((form for form in forms if len(form) <= limit), forms[-1]), limit)


def fit(text: str, limit: int) -> str:
    """At most `limit` bytes in JSON. The middle goes, since names often differ only at the end."""
    data = "".join(c if c.isprintable() and c not in '"\\' else "?" for c in text).encode()
    if len(data) <= limit:
        return data.decode()
    head = limit // 3
    return "..".join(end.decode(errors="ignore") for end in (data[:head], data[head + 2 - limit :]))
