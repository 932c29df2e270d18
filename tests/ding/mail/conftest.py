import pytest

from ding.mail.inbox import Inbox
from ding.mail.ledger import Ledger


@pytest.fixture
def inbox(tmp_path):
    inbox = Inbox(tmp_path / "root", "bob")
    inbox.create()
    return inbox


@pytest.fixture
def ledger(tmp_path):
    ledger = Ledger(tmp_path / "state")
    yield ledger
    ledger.close()
