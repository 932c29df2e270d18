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
from petbridge.core.usage import Report, Row, merged


def report(
    home: Path, since: float, by: Sequence[str], advance: Callable[[int, int], None]
) -> Report:
    # Imported on use: it is slow to load.
    from petbridge.archive.prices import cost_of

    known = Known(home)
    found = known.conversations()
    try:
        with closing((ledger := UsageLedger(home)).db):
            ledger.update(found, advance)
            sums, skipped = list(ledger.sums(since)), ledger.skipped()
            sums += _only_in_turns(known, since, ledger.read_until(found))
    except sqlite3.Error as error:
        raise UserError(f"Cannot use {home / FILE_NAME}: {error}. Check its disk.") from None
    rows = []
    for each in sums:
        run = known.runs.get((each.source, each.conversation))
        labels: dict[str, Any] = {
            "day": each.day,
            "agent": run.name if run else f"other {each.source}",
            "project": known.project_of(each.folder),
            "model": each.model,
        }
        cost = cost_of(each)
        tokens = {name: getattr(each.tokens, name) for name in each.tokens.__struct_fields__}
        unpriced = [each.model or "unnamed"] if cost is None else []
        rows.append(Row(**{key: labels[key] for key in by}, **tokens, cost=cost, unpriced=unpriced))
    return Report(merged(rows), skipped)


def _only_in_turns(known: Known, since: float, read: dict[tuple[str, str], float]) -> Iterator[Sum]:
    """Yields the Turn records' token counts, for transcripts deleted before they were read."""
    for turn in known.turns(since):
        is_unread = turn.began > read.get((turn.source, turn.conversation), 0)
        if turn.tokens and is_unread:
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
