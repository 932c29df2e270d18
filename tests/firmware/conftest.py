from contextlib import ExitStack, closing

import pytest

from tests.support.device import Bench


@pytest.fixture
def boot(tmp_path):
    """Starts the firmware under MicroPython, with `tmp_path` as its flash."""
    with ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(
            closing(Bench(tmp_path, *flags, **options))
        )


@pytest.fixture
def bench(boot):
    """A board that is awake, with its head ready, and connected."""
    bench = boot()
    bench.wait(1000)
    bench.connect()
    bench.said()
    return bench
