import json

import pytest

from petbridge.connectors.install.documents import Document
from petbridge.connectors.install.skim import skim


@pytest.mark.parametrize("start", ["", "\ufeff"])
def test_it_finds_what_a_full_reading_does(tmp_path, start):
    document = Document(tmp_path / "settings.json")
    document.path.write_text(start + json.dumps({"history": [1], "a": {"b": {"c": 2}, "d": 3}}))
    assert skim(document, ["a", "b"])["a"]["b"] == {"c": 2}
    assert "missing" not in skim(document, ["a", "missing"])["a"]
    assert skim(document, ["a", "d", "below"])["a"]["d"] == 3


def test_it_builds_nothing_else(tmp_path):
    document = Document(tmp_path / "settings.json")
    assert skim(document, ["a"]) == {}
    document.path.write_text('{"history": [1], "a": 2}')
    assert skim(document, ["a"]) == {"a": 2}
