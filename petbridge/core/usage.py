"""The rows of `usage` and `search`, as the commands and the routes give them."""

from collections.abc import Iterable

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

GROUPINGS = ("day", "agent", "project", "model")
COUNTS = ("input", "output", "cache_read", "cache_write")


class Row(Struct, frozen=True, kw_only=True, rename="camel"):
    # Only the fields that the report is grouped by are set.
    day: str | UnsetType = UNSET
    agent: str | UnsetType = UNSET
    project: str | UnsetType = UNSET
    model: str | UnsetType = UNSET
    input: int
    output: int
    cache_read: int
    cache_write: int
    # An estimate in US dollars, at API prices. It leaves out the `unpriced` models.
    cost: float | None
    unpriced: list[str] = []


class Report(Struct):
    rows: list[Row]
    # How many damaged or half-written lines were skipped.
    skipped: int


class Hit(Struct, frozen=True, kw_only=True):
    # The agent's name, or else the conversation's id. `read` and `resume` take either.
    name: str
    source: str
    conversation: str
    project: str
    turn: int
    # The vendor's id of the turn, and how many turns from the end it is: 1 is the last.
    id: str
    back: int
    time: str | None
    # `prompt`, `reply`, `command` or `file`.
    kind: str
    excerpt: str
    # The command that shows this turn.
    command: str


def merged(rows: Iterable[Row]) -> list[Row]:
    """Sums rows into one per group. Sorted by day, then with the most tokens first."""
    sums: dict[tuple[object, ...], Row] = {}
    for row in rows:
        key = tuple(getattr(row, name) for name in GROUPINGS)
        sums[key] = _added(sums[key], row) if key in sums else row
    return sorted(
        sums.values(), key=lambda row: (row.day or "", -sum(getattr(row, n) for n in COUNTS))
    )


def _added(one: Row, other: Row) -> Row:
    costs = [row.cost for row in (one, other) if row.cost is not None]
    return replace(
        one,
        **{name: getattr(one, name) + getattr(other, name) for name in COUNTS},
        cost=sum(costs) if costs else None,
        unpriced=sorted({*one.unpriced, *other.unpriced}),
    )
