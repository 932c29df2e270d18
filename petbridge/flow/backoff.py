"""How long to wait before trying again."""

import random


class Backoff:
    """Delays in seconds that double from `first` up to `longest`.

    With `jitter`, each is cut by up to half at random, so that many hubs which lost one server do
    not all return to it at once.
    """

    def __init__(self, first: float, longest: float, *, jitter: bool = False) -> None:
        self._first, self._longest, self._jitter = first, longest, jitter
        self._delay = first

    def reset(self) -> None:
        self._delay = self._first

    def next(self, *, ran_for: float = 0, at_most: float | None = None) -> float:
        """The delay after one more failure.

        A try that `ran_for` longer than the longest delay was healthy, so the delays start over.
        `at_most` lowers this delay, and the next ones double from there.
        """
        if ran_for > self._longest:
            self.reset()
        delay = min(self._delay, at_most or self._longest)
        self._delay = min(delay * 2, self._longest)
        return random.uniform(delay / 2, delay) if self._jitter else delay
