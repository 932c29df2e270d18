"""An agent's turns as the operator is shown them, read from the vendor's files. Blocking."""

import itertools
import math
from collections.abc import Container, Iterable

from msgspec import Struct
from msgspec.structs import replace

from petbridge.agents.run import Run
from petbridge.connectors import history, row_fields
from petbridge.core.agents import Changes
from petbridge.core.times import iso
from petbridge.core.turns import Origin, Tokens, Turn
from petbridge.tasks.store import Store
from petbridge.tasks.turns import content_of

MAX_LOG_TURNS = 500
# Characters of a prompt or a reply in the log. `read` gives them whole.
MAX_LOG_TEXT = 2000


class ShownAction(Struct):
    tool: str
    detail: str
    at: str | None
    running: bool


class ShownTurn(Struct):
    name: str
    source: str
    id: str
    at: str | None
    updated: str | None
    prompt: str
    actions: list[ShownAction]
    reply: str
    outcome: history.Outcome
    error: str
    partial: bool
    # `tokens` is by model. `number` and `changes` are known only for a turn that petbridge saw.
    tokens: dict[str, Tokens] = {}
    number: int | None = None
    changes: Changes | None = None


def title_of(run: Run) -> str:
    return found.title() if (found := run.history()) else ""


def last_turns(run: Run, count: int, idle: Container[str]) -> list[ShownTurn]:
    """Returns the run's last `count` turns, oldest first. `idle` has the keys of idle agents."""
    turns = found.last(count) if (found := run.history()) else []
    return [_of_run(run, turn, row_fields.MAX_TEXT, idle) for turn in turns]


def log(runs: Iterable[Run], since: float, idle: Container[str]) -> tuple[list[ShownTurn], bool]:
    """The newest turns of all `runs`, oldest first, and whether older ones were left out."""
    turns: list[ShownTurn] = []
    # A conversation that has had two names goes by the later.
    distinct = {(run.source, run.conversation): run for run in runs}.values()
    for run in sorted(distinct, key=lambda run: -(run.ended or math.inf)):
        if len(turns) > MAX_LOG_TURNS and run.ended and iso(run.ended) < (turns[0].at or ""):
            break
        if found := run.history():
            newest_first = history.turns_of(found.entries())
            recent = itertools.takewhile(lambda turn: not 0 < turn.updated < since, newest_first)
            own = [
                _of_run(run, t, MAX_LOG_TEXT, idle)
                for t in itertools.islice(recent, MAX_LOG_TURNS + 1)
            ]
            turns = sorted(turns + own[::-1], key=lambda turn: turn.at or "")[-MAX_LOG_TURNS - 1 :]
    return turns[-MAX_LOG_TURNS:], len(turns) > MAX_LOG_TURNS


def attempts(tasks: Store, turns: Iterable[Turn], most: int) -> list[ShownTurn]:
    """Shows turns of tasks. It reads the database, so it is not for a thread."""
    return [
        replace(
            _shown(turn.name, task.worker, content_of(tasks, turn, most), most, is_at_rest=False),
            number=turn.number,
            changes=turn.changes,
        )
        for turn in turns
        if turn.origin is Origin.TASK and (task := tasks.find(turn.name))
    ]


def with_records(shown: list[ShownTurn], records: Iterable[Turn]) -> list[ShownTurn]:
    """Fill in each shown turn's number and changes from its Turn record."""
    by_id = {(record.source, record.vendor_id): record for record in records if record.vendor_id}
    for turn in shown:
        if record := by_id.get((turn.source, turn.id)):
            turn.number, turn.changes = record.number, record.changes
    return shown


def _of_run(run: Run, turn: history.Turn, most: int, idle: Container[str]) -> ShownTurn:
    return _shown(run.name, run.source, turn, most, run.ended is not None or run.key in idle)


def _shown(name: str, source: str, turn: history.Turn, most: int, is_at_rest: bool) -> ShownTurn:
    # A transcript does not record that its program was killed, nor every interrupt.
    was_cut_off = turn.outcome == "unfinished" and is_at_rest
    return ShownTurn(
        name=name,
        source=source,
        id=turn.id,
        at=_time(turn.at),
        updated=_time(turn.updated),
        prompt=turn.prompt[:most],
        actions=[
            ShownAction(a.tool, a.detail, _time(a.at), a.running and not was_cut_off)
            for a in turn.actions
        ],
        reply=turn.reply[:most],
        outcome="interrupted" if was_cut_off else turn.outcome,
        error=turn.error,
        partial=turn.partial,
        tokens=turn.tokens,
    )


def _time(seconds: float) -> str | None:
    return iso(seconds) if seconds else None
