import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.machine import Machine

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI must run everything, so there a skip of any kind is a failure."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report


@pytest.fixture
def machine():
    machine = Machine()
    yield machine
    machine.close()


@pytest.fixture
def hub(machine):
    """A real hub process with the default settings."""
    return machine.start_hub()


@pytest.fixture
def open_hub(machine):
    """Makes a hub's insides, with no server or services, from TOML text."""
    from petbridge.config import parse_settings
    from petbridge.flow.context import open_context

    opened = []

    def open_hub(config="", home=None):
        opened.append(open_context(parse_settings(config), home or machine.state))
        return opened[-1]

    yield open_hub
    for context in opened:
        context.db.close()


@pytest.fixture
def context(open_hub):
    return open_hub()
