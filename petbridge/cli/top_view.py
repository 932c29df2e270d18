"""What `top` shows, and which row is chosen. No I/O."""

import math
from collections import Counter
from dataclasses import dataclass, field

from rich.cells import chop_cells
from rich.text import Text

from ding.text import visible
from petbridge.cli import listing, rows
from petbridge.cli.listing import COLOURS, Json
from petbridge.cli.output import Styled

# A request must have been on screen this long, so that a key meant for another does not answer it.
READING_SECONDS = 0.5
_KEYS = "↑↓ choose  enter attach  a acknowledge  A all  b busy  q quit"


@dataclass
class View:
    agents: list[Json] = field(default_factory=list)
    approvals: list[Json] = field(default_factory=list)
    unread: list[Json] = field(default_factory=list)
    # What the last key did, or why the hub is not shown.
    remark: Styled | None = None
    # The key of the agent that the person chose. Until then it is whoever comes first.
    chosen: str | None = None
    _page: int = 0
    _shown_id: str | None = None
    _shown_at: float = math.inf

    @property
    def agent(self) -> Json | None:
        first = next((a for a in self.agents if a["approvals"]), next(iter(self.agents), None))
        return next((agent for agent in self.agents if agent["key"] == self.chosen), first)

    @property
    def approval(self) -> Json | None:
        key = self.agent and self.agent["key"]
        return next((approval for approval in self.approvals if approval["agent"] == key), None)

    def move(self, step: int) -> None:
        if self.agent:
            place = self.agents.index(self.agent) + step
            self.chosen = self.agents[max(0, min(place, len(self.agents) - 1))]["key"]

    def turn_page(self) -> None:
        self._page += 1

    def read_approval(self, now: float) -> str | None:
        """The id of the request on screen, once there has been time to see it."""
        return self._shown_id if now - self._shown_at >= READING_SECONDS else None

    def draw(self, width: int, height: int, now: float) -> list[Text]:
        request = self._request(width, max(4, height - 5 - min(len(self.agents), height // 4)), now)
        room = max(1, height - len(request) - 4)
        body = [self._summary(), Text(*self.remark or ()), *self._table(width, room, now)]
        gap = [Text()] * (height - len(body) - len(request) - 1)
        return [*body, *gap, *request, Text(_KEYS, "dim")][-height:]

    def _summary(self) -> Text:
        counts = Counter(agent["state"] for agent in self.agents)
        parts = [Text(f"{n} {state}", COLOURS[state]) for state, n in counts.items()]
        if self.unread:
            parts.append(Text(f"{len(self.unread)} unread"))
        return Text("  ").join([Text("petbridge", "bold"), *parts])

    def _table(self, width: int, room: int, now: float) -> list[Text]:
        if self.agent is None:
            return [Text(line) for line in chop_cells(listing.NO_AGENTS, width)]
        heading, *blocks = rows.layout(self.agents, now, width - 2)
        lines: list[Text] = []
        end = 0
        for agent, block in zip(self.agents, blocks, strict=True):
            first = len(lines)
            lines += [Text.assemble("  ", *line) for line in block]
            if agent is self.agent:
                lines[first], end = Text.assemble("> ", *block[0], style="bold"), len(lines)
        top = max(0, end - room)
        return [Text.assemble("  ", *heading[0]), *lines[top : top + room]]

    def _request(self, width: int, room: int, now: float) -> list[Text]:
        approval = self.approval
        if (id := approval["id"] if approval else None) != self._shown_id:
            self._shown_id, self._shown_at, self._page = id, now, 0
        if approval is None:
            return []
        lines = [
            Text.assemble(("| ", "yellow"), piece)
            for line in approval["detail"].split("\n")
            for piece in chop_cells(line, max(2, width - 2)) or [""]
        ]
        size = room - 2
        pages = math.ceil(len(lines) / size)
        page = self._page % pages
        title = visible(f"{approval['name']} asks to use {approval['tool']}")
        keys = Text("y allow  n deny", "bold")
        if pages > 1:
            keys.append(f"  space: this is only part {page + 1} of {pages}", "red")
        return [Text(title, "bold yellow"), *lines[page * size : (page + 1) * size], keys]
