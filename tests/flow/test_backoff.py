from petbridge.flow.backoff import Backoff


def test_delays_double_up_to_the_longest_and_start_over_after_a_healthy_run():
    backoff = Backoff(1, 5)
    assert [backoff.next(ran_for=5) for _ in range(5)] == [1, 2, 4, 5, 5]
    assert [backoff.next(ran_for=6), backoff.next()] == [1, 2]
    backoff.reset()
    assert backoff.next() == 1


def test_a_lowered_delay_doubles_from_where_it_was_lowered_to():
    backoff = Backoff(8, 300)
    assert [backoff.next(at_most=3), backoff.next()] == [3, 6]


def test_jitter_takes_off_at_most_half():
    delays = {Backoff(8, 30, jitter=True).next() for _ in range(50)}
    assert len(delays) > 1
    assert all(4 <= delay <= 8 for delay in delays)
