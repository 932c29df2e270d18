"""Tokens and their cost, summed by day, agent, project or model."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Any

from ding.errors import UserError
from petbridge.archive.known import Known
from petbridge.archive.ledger import FILE_NAME, Sum, UsageLedger
from petbridge.archive.prices import cost_of
from petbridge.core.usage import Report, Row, merged


def report(
    home: Path, since: float, by: Sequence[str], advance: Callable[[int, int], None]
) -> Report:
    known = Known(home)
    try:
        with closing((ledger := UsageLedger(home)).db):
            ledger.update(known, advance)
            sums, skipped = list(ledger.sums(since)), ledger.skipped()
            sums += _only_in_turns(known, since, ledger)
            costs = [cost_of(each, ledger.db) for each in sums]
    except sqlite3.Error as error:
        raise UserError(f"Cannot use {home / FILE_NAME}: {error}. Check its disk.") from None
    # A task has no run, so only its turns say whose conversation that was.
    rows, names = [], {(t.source, t.conversation): t.name for t in known.turns(since)}
    names |= {key: run.name for key, run in known.runs.items()}
    for each, cost in zip(sums, costs, strict=True):
        labels: dict[str, Any] = {
            "day": each.day,
            "agent": names.get((each.source, each.conversation)) or f"other {each.source}",
            "project": known.project_of(each.folder),
            "model": each.model,
        }
        tokens = {name: getattr(each.tokens, name) for name in each.tokens.__struct_fields__}
        unpriced = [each.model or "unnamed"] if cost is None else []
        rows.append(Row(**{key: labels[key] for key in by}, **tokens, cost=cost, unpriced=unpriced))
    return Report(merged(rows), skipped)


def _only_in_turns(known: Known, since: float, ledger: UsageLedger) -> Iterator[Sum]:
    """Yields the Turn records' token counts, for responses deleted before they were read."""
    for turn in known.turns(since):
        if turn.first_response and not ledger.has(turn.source, turn.first_response):
            day = datetime.fromtimestamp(turn.began).date().isoformat()
            for model, tokens in turn.tokens.items():
                yield Sum(
                    turn.source,
                    turn.conversation,
                    turn.folder,
                    day,
                    model,
                    0,
                    0,
                    turn.ended,
                    tokens,
                )
