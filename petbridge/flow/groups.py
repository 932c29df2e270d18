"""Getting the cause out of the exception group that a nursery raises."""

from collections.abc import Iterator
from contextlib import contextmanager


def first_cause(error: BaseException) -> BaseException:
    return first_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


@contextmanager
def ungrouped(*kinds: type[BaseException]) -> Iterator[None]:
    """Raises a group's first error by itself, if all of its errors are of these kinds.

    `except*` cannot do this before Python 3.11.4, which wraps what its handler raises in a group.
    """
    try:
        yield
    except BaseExceptionGroup as group:
        if group.split(kinds)[1] is not None:
            raise
        raise first_cause(group) from None
