"""What tokens would cost at API prices, by the table that genai-prices brings with it."""

import functools
import json
import sqlite3
from datetime import UTC, datetime
from importlib.metadata import version

from petbridge.archive.ledger import TIERS, Sum

# A kind's rate is what this many more of its tokens add to the price of a request.
_STEP = 1000


def cost_of(each: Sum, db: sqlite3.Connection) -> float | None:
    """In US dollars. None for a model that the table lacks."""
    if (rates := _kept_rates(db, each.model, each.tier, each.day[:7])) is None:
        return None
    tokens, for_an_hour = each.tokens, min(each.for_an_hour, each.tokens.cache_write)
    counts = (
        tokens.input,
        tokens.output,
        tokens.cache_read,
        tokens.cache_write - for_an_hour,
        for_an_hour,
    )
    return sum(count * rate for count, rate in zip(counts, rates, strict=True))


@functools.cache
def _kept_rates(db: sqlite3.Connection, model: str, tier: int, month: str) -> list[float] | None:
    """Rates are kept in the ledger, since loading the library would be half of a second run."""
    key = f"{_library_version()} {model} {tier} {month}"
    if not (row := db.execute("SELECT rates FROM rates WHERE key = ?", (key,)).fetchone()):
        row = (json.dumps(_rates(model, tier, month)),)
        with db:
            db.execute("REPLACE INTO rates VALUES (?, ?)", (key, *row))
    rates: list[float] | None = json.loads(row[0])
    return rates


@functools.cache
def _library_version() -> str:
    return version("genai-prices")


def _rates(model: str, tier: int, month: str) -> tuple[float, ...] | None:
    """Returns the price of one token of each kind. Pricing each response would take minutes."""
    from genai_prices import Usage, calc_price

    # `floor` is the least input that falls in this tier.
    when, floor = datetime.fromisoformat(f"{month}-15").replace(tzinfo=UTC), (0, *TIERS)[tier] + 1

    def price(**more: int) -> float:
        # The library counts cached tokens as a part of the input.
        usage = Usage(
            **{"input_tokens": floor + (_STEP if more.keys() - {"output_tokens"} else 0)} | more
        )
        return float(calc_price(usage, model, genai_request_timestamp=when).total_price)

    kinds = (
        {"input_tokens": floor + _STEP},
        {"output_tokens": _STEP},
        {"cache_read_tokens": _STEP},
        {"cache_write_tokens": _STEP},
        {"cache_write_tokens": _STEP, "cache_write_1h_tokens": _STEP},
    )
    try:
        return tuple((price(**kind) - price()) / _STEP for kind in kinds)
    except LookupError:
        return None
