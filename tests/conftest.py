import os
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.forking import Forker
from tests.support.machine import Machine

END_TO_END = Path(__file__).parent / "e2e"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(END_TO_END) and not item.get_closest_marker("quick"):
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI must run everything, so there a skip of any kind is a failure."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def forker():
    with closing(Forker()) as Machine.forker:
        yield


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
    from petbridge.flow.context import open_context
    from petbridge.settings.config import parse_settings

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


@pytest.fixture
def start_inner_hub(machine, monkeypatch):
    """Starts a whole hub in this process. Each call first ends the last, as a kill would."""
    from tests.support.inner_hub import inner_hubs

    with inner_hubs(machine, monkeypatch) as start:
        yield start
