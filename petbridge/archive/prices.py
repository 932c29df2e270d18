"""What tokens would cost at API prices, by the table that genai-prices brings with it."""

import functools
from datetime import UTC, datetime

from genai_prices import Usage, calc_price

from petbridge.archive.ledger import TIERS, Sum

# A kind's rate is what this many more of its tokens add to the price of a request.
_STEP = 1000


def cost_of(each: Sum) -> float | None:
    """In US dollars. None for a model that the table lacks."""
    if (rates := _rates(each.model, each.tier, each.day[:7])) is None:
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
def _rates(model: str, tier: int, month: str) -> tuple[float, ...] | None:
    """Returns the price of one token of each kind. Pricing each response would take minutes."""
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
