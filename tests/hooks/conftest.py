from tests.support.receiver import receivers  # noqa: F401
from tests.witness.conftest import fake_agent  # noqa: F401
