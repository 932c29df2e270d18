import json
import random

from firmware.companion import protocol
from petbridge.device.native import Native, frame
from petbridge.device.view import View


def show(conn, **changes):
    return json.loads(Native().update(conn, 7, View(state="error"))) | changes


def test_handshake_then_each_update_is_acknowledged_and_drawn(boot):
    bench = boot()
    assert bench.said() == [{"t": "reset"}]
    assert bench.find("NO CONNECTION")
    bench.write(frame(t="hello", v=1, conn=41))
    bench.write(frame(**show(41, source="codex", name="api")))
    assert bench.said() == [
        {"t": "welcome", "v": 1, "conn": 41},
        {"t": "ack", "conn": 41, "seq": 7},
    ]
    assert bench.find("ERROR")
    assert bench.find("codex / api")


def test_only_the_current_connection_changes_the_screen(bench):
    bench.connect(state="working")
    bench.said()
    bench.write(frame(**show(bench.conn - 1)) + frame(t="bye", conn=bench.conn - 1))
    assert bench.said() == []
    assert bench.find("WORKING")
    bench.write(frame(t="bye", conn=bench.conn))
    assert bench.find("NO CONNECTION")
    bench.write(frame(**show(bench.conn)))
    assert bench.said() == [{"t": "reset"}]
    assert bench.find("NO CONNECTION")


def test_a_hub_of_another_version_is_told_ours_and_not_obeyed(bench):
    bench.write(frame(t="hello", v=2, conn=9) + frame(**show(9)))
    assert bench.said() == [{"t": "welcome", "v": 1, "conn": 9}, {"t": "reset"}]


def test_garbage_and_misshapen_messages_change_nothing(bench):
    good = show(bench.conn)
    wrong = [None, True, 1.5, -2, 10**9, "x" * 33, "語" * 11, [], [1, 2], ["a"] * 5, {}]
    lines = [frame(**good | {key: value}) for key in good for value in wrong]
    lines += [frame(**{k: v for k, v in good.items() if k != key}) for key in good]
    lines += [frame(**good, extra=1), b"[" * 250 + b"\n", b'{"t":"\xff\xfe"}\n', b"5\n", b'"t"\n']
    lines += [b" " * protocol.MAX_LINE + frame(**good).strip() + b"\n"]
    bench.write(b"".join(lines) + random.Random(1).randbytes(3000))
    assert bench.said() == []
    assert bench.find("READY")
    for byte in frame(t="hello", v=1, conn=5):
        bench.write(bytes([byte]))
    bench.write(frame(**show(5)).replace(b"}\n", b"}\r\n"))
    assert [message["t"] for message in bench.said()] == ["welcome", "ack"]


def test_silence_loses_the_connection_but_time_alone_changes_no_state(bench):
    bench.show(state="working")
    bench.wait(60_000, 5000, heartbeat=True)
    assert bench.find("WORKING")
    bench.do(skip=protocol.SILENCE_MS + 1)
    assert bench.find("NO CONNECTION")
    assert bench.said()[-1] == {"t": "reset"}


def test_the_longest_texts_are_drawn_and_a_tool_is_shown_whole(bench):
    bench.show(state="waiting", source="語" * 5, name="🦊" * 8, ask="a", tool="W" * 31 + "X")
    assert bench.said("ack")
    assert bench.find("WWWX")


def test_only_what_changed_is_pushed(bench):
    bench.wait(3000)
    bench.reports.clear()
    bench.do()
    assert not bench.reported("area")
    bench.wait(440, 220)
    for x, y, width, height in bench.reported("area"):
        assert 96 <= x < x + width <= 224
        assert y + height <= 176
    assert bench.reported("area")
