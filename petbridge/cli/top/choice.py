"""The latest data from the hub, and which agent and request are selected. No I/O."""

from typing import NamedTuple

from petbridge.cli.listing import Json
from petbridge.cli.top.editor import Editor
from petbridge.core.notifications import WAIT_GRACE

_SEARCHED = ("name", "host", "source", "workspace", "state", "title")


class HubSnapshot(NamedTuple):
    agents: list[Json]
    unread: list[Json]
    # Oldest first.
    requests: list[Json]


NO_NEWS = HubSnapshot([], [], [])


class Choice:
    def __init__(self) -> None:
        self.news = NO_NEWS
        self.filter = Editor()
        # The agent and the request that the person selected. None selects the default.
        self.key: str | None = None
        self._request_id: str | None = None

    @property
    def agents(self) -> list[Json]:
        """The agents that match every word of the filter."""
        if not (words := self.filter.text.casefold().split()):
            return self.news.agents
        return [agent for agent in self.news.agents if _has_all(agent, words)]

    @property
    def agent(self) -> Json | None:
        """The selected agent, or by default the one with the oldest request, answerable ones first.

        Going by age keeps a new request from taking the place of the one on screen.
        """
        agents = {agent["key"]: agent for agent in self.agents}
        asking = sorted(self.news.requests, key=lambda request: not request["answerable"])
        wanted = (self.key, *(request["agent"] for request in asking), *agents)
        return next((agents[key] for key in wanted if key in agents), None)

    @property
    def requests(self) -> list[Json]:
        agent = self.agent
        return [each for each in self.news.requests if agent and each["agent"] == agent["key"]]

    @property
    def request(self) -> Json | None:
        requests = self.requests
        chosen = (request for request in requests if request["id"] == self._request_id)
        return next(chosen, next(iter(requests), None))

    def move(self, step: int) -> None:
        if agent := self.agent:
            agents = self.agents
            self.key = agents[max(0, min(agents.index(agent) + step, len(agents) - 1))]["key"]

    def next_request(self) -> None:
        if request := self.request:
            requests = self.requests
            self._request_id = requests[(requests.index(request) + 1) % len(requests)]["id"]


def _has_all(agent: Json, words: list[str]) -> bool:
    text = " ".join(agent[field] for field in _SEARCHED).casefold()
    return all(word in text for word in words)


class Bell:
    """Rings once when an agent has waited for WAIT_GRACE, unless the wait began before `top`."""

    def __init__(self) -> None:
        # When each wait is due to ring, or None once it has.
        self._due: dict[tuple[str, str, str], float | None] | None = None

    def hear(self, agents: list[Json], now: float) -> None:
        waits = [(a["key"], a["since"], a["moment"]) for a in agents if a["state"] == "waiting"]
        if self._due is None:
            self._due = dict.fromkeys(waits)
        self._due = {wait: self._due.get(wait, now + WAIT_GRACE) for wait in waits}

    def rings(self, now: float) -> bool:
        waits = self._due or {}
        due = [wait for wait, at in waits.items() if at is not None and at <= now]
        waits |= dict.fromkeys(due)
        return bool(due)
