"""Summing the rows of `usage`."""

from petbridge.core.usage import Row, merged


def row(day, count, cost=None, *unpriced):
    counts = dict.fromkeys(("input", "output", "cache_read", "cache_write"), count)
    return Row(day=day, **counts, cost=cost, unpriced=[*unpriced])


def test_a_model_with_no_price_adds_its_tokens_and_never_a_cost_of_zero():
    rows = [
        row("2", 1, None, "x"),
        row("2", 2, None, "y"),
        row("1", 1, 0.5),
        row("1", 2, None, "x"),
    ]
    assert merged(rows) == [row("1", 3, 0.5, "x"), row("2", 3, None, "x", "y")]
