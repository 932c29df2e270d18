"""Transcripts are trees, chains and lists with edits. Only what was kept is read."""

import json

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
