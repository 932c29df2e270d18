from tests.support.receiver import receivers  # noqa: F401
