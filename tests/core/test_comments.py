"""Reading a reviewing agent's reply."""

import pytest

from petbridge.core.comments import findings_in


@pytest.mark.parametrize(
    ("reply", "findings"),
    [
        ("None.", []),
        (
            "Two faults:\n1. `b/x.py:3`: Slow\n- **y z.py:10-12** Wrong ",
            [("x.py", 3, "Slow"), ("y z.py", 10, "Wrong")],
        ),
        ("It needs tests.", [("", 0, "It needs tests.")]),
    ],
)
def test_findings_are_read_through_markdown_and_other_text_is_kept_whole(reply, findings):
    assert [(each.path, each.line, each.text) for each in findings_in(reply)] == findings
