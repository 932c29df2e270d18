import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from petbridge.core.events import Event, Posted, normalise, redact, task_of
from petbridge.core.times import epoch, format_span, iso, parse_span
from petbridge.core.untrusted import BadInput, checked, decode_json

NOW = 1_790_000_000.123


def event(**body):
    return normalise(checked(body, Posted), NOW, 500)


def test_a_bare_event_has_every_field_of_the_contract():
    plain = msgspec.to_builtins(event())
    assert len(plain.pop("id")) == 36
    assert plain == {
        "time": "2026-09-21T14:13:20.123Z",
        "source": "unknown",
        "type": "status",
        "status": "event",
        "message": "Agent event received",
        "task": "",
        "workspace": "",
        "sessionId": "",
        "tool": "",
        "progress": None,
    }


@pytest.mark.parametrize(
    ("body", "field", "value"),
    [
        ({"id": "mine"}, "id", "mine"),
        ({"time": "yesterday"}, "time", "yesterday"),
        ({"status": "Odd"}, "status", "Odd"),
        ({"cwd": "/a"}, "workspace", "/a"),
        ({"cwd": "/a", "workspace": "/b"}, "workspace", "/b"),
        ({"session_id": "s"}, "session_id", "s"),
        ({"sessionId": "s"}, "session_id", "s"),
        ({"tool_name": "Bash"}, "tool", "Bash"),
        ({"codexTask": "t"}, "task", "t"),
        ({"hook_event_name": "Stop"}, "type", "Stop"),
        ({"notification": {"message": "m"}}, "message", "m"),
        ({"hook_event_name": "PreToolUse", "tool_name": "Bash"}, "message", "PreToolUse: Bash"),
        ({"transcript_path": "/t"}, "source", "claude-code"),
        ({"hook_event_name": "SessionStart", "source": "startup"}, "source", "claude-code"),
        ({"codexThreadId": "t"}, "source", "codex"),
        ({"codex_thread_id": "t"}, "source", "codex"),
        ({"hook_event_name": "SessionStart"}, "status", "started"),
        ({"hook_event_name": "UserPromptSubmit"}, "status", "thinking"),
        ({"hook_event_name": "PostToolUse"}, "status", "working"),
        ({"hook_event_name": "Notification"}, "status", "needs-attention"),
        ({"hook_event_name": "Stop"}, "status", "completed"),
        ({"hook_event_name": "PreCompact"}, "status", "event"),
        ({"progress": "50"}, "progress", 50),
        ({"progress": 0.5}, "progress", 0.5),
        ({"progress": 0}, "progress", 0),
        ({"message": None, "task": None}, "task", ""),
        ({"message": "x" * 600}, "message", "x" * 499 + "..."),
    ],
)
def test_aliases_and_defaults(body, field, value):
    assert getattr(event(**body), field) == value


@pytest.mark.parametrize(
    ("body", "task"),
    [
        ({"task": "t", "sessionId": "s"}, "t"),
        ({"sessionId": "s", "cwd": "/a/b"}, "s"),
        ({"cwd": "/a/b/"}, "b"),
        ({"cwd": "C:\\code\\app"}, "app"),
        ({}, "agent-task"),
    ],
)
def test_a_notification_s_task(body, task):
    assert task_of(event(**body)) == task


def test_a_prompt_never_reaches_the_event():
    made = event(hook_event_name="UserPromptSubmit", prompt="PRIVATE", tool_input={"c": "PRIVATE"})
    assert b"PRIVATE" not in msgspec.json.encode(made)


def test_redaction_reaches_every_level():
    raw = {"a": [{"API-Key": 1}], "authToken": {"x": 1}, "kept": 2}
    assert redact(raw) == {"a": [{"API-Key": "[redacted]"}], "authToken": "[redacted]", "kept": 2}


@pytest.mark.parametrize(
    ("data", "value"),
    [
        (b'\xef\xbb\xbf{"a": 1}\r\n', {"a": 1}),
        (rb'"cut \ud83d"', "cut \ufffd"),
        (rb'"\ude00\ud83d\ude00"', "\ufffd😀"),
        (rb'"\\ud83d"', "\\ud83d"),
    ],
)
def test_json_as_real_clients_write_it(data, value):
    assert decode_json(data) == value


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)
KEYS = st.sampled_from([field.encode_name for field in msgspec.structs.fields(Posted)])


@given(st.dictionaries(KEYS, JSON, max_size=3).map(json.dumps).map(str.encode) | st.binary())
def test_any_body_is_refused_or_can_be_read_back(data):
    try:
        made = normalise(checked(decode_json(data), Posted), NOW, 500)
    except BadInput as error:
        reason = str(error)
    else:
        reason = "none needed"
        assert msgspec.json.decode(msgspec.json.encode(made), type=Event) == made
    assert reason


def test_times_and_spans():
    assert epoch(iso(NOW)) == pytest.approx(NOW)
    assert [parse_span(s) for s in ("1500ms", " 2 M ", "1.5h", "7d")] == [1.5, 120, 5400, 604800]
    assert [format_span(s) for s in (-1, 59.9, 60, 7300, 90000)] == ["0s", "59s", "1m", "2h", "1d"]
    with pytest.raises(ValueError, match="a number and a unit"):
        parse_span("15")
