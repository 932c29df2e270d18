"""Transcripts are trees, chains and lists with edits. Only what was kept is read."""

import json
import sqlite3
from collections import Counter
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from petbridge.connectors.history import current_branch
from petbridge.connectors.registry import find


def write_rows(file, rows):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return str(file)


def branch(rows):
    found = current_branch(reversed(rows), "id", ("parent",), lambda row: row.get("prompt"))
    return [row["id"] for row in found if "id" in row][::-1]


@given(st.lists(st.sampled_from(["turn", "turn with tools", "rewind", "note"]), max_size=20))
def test_any_play_of_turns_and_rewinds_gives_the_turns_that_were_kept(moves):
    rows, kept = [], []
    for number, move in enumerate([*moves, "turn"]):
        if move == "rewind":
            kept = kept[:-1]
        elif move == "note":
            rows.append({"title": "no part of the tree"})
        else:
            prompt, parent = f"prompt {number}", kept[-1][-1] if kept else None
            # Tool calls that run side by side are siblings, and the reply follows only one.
            calls = [f"call {number}.{n}" for n in range(2 * (move != "turn"))]
            rows.append({"id": prompt, "parent": parent, "prompt": True})
            rows += [{"id": call, "parent": prompt} for call in calls]
            rows.append({"id": f"reply {number}", "parent": [*calls, prompt][0]})
            kept.append([prompt, *calls, f"reply {number}"])
    assert branch(rows) == [id for turn in kept for id in turn]


def test_a_parent_that_is_damaged_hides_nothing():
    rows = [{"id": "a", "parent": None, "prompt": True}, {"id": "c", "parent": "lost"}]
    assert branch(rows) == ["a", "c"]


def test_gemini_leaves_out_what_was_rewound(tmp_path):
    def turn(name):
        reply = {"id": f"{name}!", "type": "gemini", "model": "m", "content": name}
        return [{"id": name, "type": "user", "content": name}, reply]

    rows = [{"sessionId": "abcdefgh-1"}, *turn("one"), *turn("two"), *turn("three")]
    rows += [{"$rewindTo": "two"}, *turn("four")]
    named = write_rows(tmp_path / "session-0-abcdefgh.jsonl", rows)
    turns = find("gemini").history("abcdefgh-1", named).last(9)
    assert [each.reply for each in turns] == ["one", "four"]


def test_a_fork_of_codex_has_its_parents_turns_up_to_the_fork(tmp_path):
    def turn(name):
        kinds = ("task_started", "agent_message", "task_complete")
        bodies = ({"type": kind, "turn_id": name, "message": name} for kind in kinds)
        return [{"type": "event_msg", "payload": body} for body in bodies]

    parent = tmp_path / "sessions/2026/01/01/rollout-1-parent.jsonl"
    write_rows(parent, turn("one"))
    base = {"thread_id": "parent", "end_byte_offset": parent.stat().st_size}
    write_rows(parent, [*turn("one"), *turn("the parent's own")])
    rows = [{"type": "session_meta", "payload": {"history_base": base}}, *turn("two")]
    named = write_rows(tmp_path / "sessions/2026/01/02/rollout-2-fork.jsonl", rows)
    assert [each.reply for each in find("codex").history("fork", named).last(9)] == ["one", "two"]


def test_pi_leaves_out_the_branch_that_was_left(tmp_path):
    def turn(name, parent):
        asked, said = ({"role": role, "content": name} for role in ("user", "assistant"))
        return [
            {"type": "message", "id": name, "parentId": parent, "message": asked},
            {"type": "message", "id": f"{name}!", "parentId": name, "message": said},
        ]

    rows = [{"type": "session", "id": "id"}, *turn("one", None), *turn("two", "one!")]
    rows += [{"type": "branch_summary", "id": "left", "parentId": "one!"}, *turn("three", "left")]
    turns = find("pi").history("id", write_rows(tmp_path / "0_id.jsonl", rows)).last(9)
    assert [each.reply for each in turns] == ["one", "three"]


def test_copilot_leaves_out_what_was_rewound(tmp_path):
    """Copilot cuts the turn's messages from its file, and leaves the hook that came before them."""

    def turn(name):
        return [
            {"type": f"{who}.message", "data": {"content": name}} for who in ("user", "assistant")
        ]

    hook = {"type": "hook.start", "data": {"input": {"prompt": "undone"}}}
    rewind = {"type": "session.info", "data": {"infoType": "rewind", "message": "Rewound"}}
    named = write_rows(tmp_path / "id/events.jsonl", [*turn("one"), hook, rewind, *turn("three")])
    assert [each.reply for each in find("copilot").history("id", named).last(9)] == ["one", "three"]


def test_qwen_leaves_out_what_was_rewound(tmp_path):
    def turn(name, parent):
        words = {"message": {"parts": [{"text": name}]}}
        return [
            words | {"type": "user", "uuid": name, "parentUuid": parent},
            words | {"type": "assistant", "uuid": f"{name}!", "parentUuid": name},
        ]

    rewind = {"type": "system", "subtype": "rewind", "uuid": "back", "parentUuid": "one!"}
    rows = [*turn("one", None), *turn("two", "one!"), rewind, *turn("three", "back")]
    turns = find("qwen").history("id", write_rows(tmp_path / "id.jsonl", rows)).last(9)
    assert [each.reply for each in turns] == ["one", "three"]


@pytest.mark.parametrize("vendor", ["opencode", "kilo"])
@pytest.mark.parametrize(
    ("revert", "kept"),
    [
        ('{"messageID": "m2"}', ["1"]),
        ('{"messageID": "m3", "partID": "later"}', ["1", "3"]),
        *((each, ["1", "3", "5"]) for each in (None, "damaged", '{"messageID": "gone"}')),
    ],
)
def test_opencode_leaves_out_what_was_undone_but_counts_its_tokens(
    tmp_path, monkeypatch, vendor, revert, kept
):
    monkeypatch.setenv(f"{vendor.upper()}_DB", str(tmp_path / "db"))
    with closing(sqlite3.connect(tmp_path / "db")) as db, db:
        db.execute("CREATE TABLE session (id, revert)")
        db.execute("CREATE TABLE message (id, session_id, time_created, time_updated, data)")
        db.execute("CREATE TABLE part (id, message_id, data)")
        db.execute("INSERT INTO session VALUES ('id', ?)", [revert])
        for n in range(6):
            said = {"role": "assistant", "time": {"completed": n}, "tokens": {"output": 1}}
            info, part = said if n % 2 else {"role": "user"}, {"type": "text", "text": str(n)}
            db.execute("INSERT INTO message VALUES (?, 'id', 0, 0, ?)", [f"m{n}", json.dumps(info)])
            db.execute("INSERT INTO part VALUES (0, ?, ?)", [f"m{n}", json.dumps(part)])
    assert [each.reply for each in find(vendor).history("id").last(9)] == kept
    [saved] = (archive := find(vendor).archive()).saved()
    assert len(list(archive.spending(saved, Counter()))) == 3
