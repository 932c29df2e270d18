"""Reading turns from damaged and huge files. tests/e2e has the real programs."""

import json
import os
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from petbridge.connectors import records
from petbridge.connectors.history import Action
from petbridge.connectors.registry import find


def stamp(time):
    return {"timestamp": datetime.fromtimestamp(time, UTC).isoformat()}


def user(turn, content, time=1, **more):
    return {"type": "user", "promptId": turn, "message": {"content": content}} | stamp(time) | more


def assistant(block, stop_reason, time=1):
    message = {"content": [block], "stop_reason": stop_reason}
    return {"type": "assistant", "message": message} | stamp(time)


def says(words, stop_reason="end_turn", time=1):
    return assistant({"type": "text", "text": words}, stop_reason, time)


def claude_turn(n):
    call = {"type": "tool_use", "id": f"c{n}", "name": "Bash", "input": {"command": f"ls\n{n}"}}
    return [
        user(f"t{n}", f"prompt {n}", n),
        says("Let me look.", "tool_use", n),
        assistant(call, "tool_use", n),
        user(f"t{n}", [{"type": "tool_result", "tool_use_id": f"c{n}"}], n),
        says(f"reply {n}", time=n + 0.5),
        {"type": "system", "subtype": "turn_duration"} | stamp(n + 0.5),
    ]


def codex_turn(n):
    def record(kind, time=n, **payload):
        return {"type": kind, "payload": payload} | stamp(time)

    def item(kind, words):
        item = {"type": kind, "content": [{"text": words}]}
        return record("event_msg", type="item_completed", turn_id=f"t{n}", item=item)

    call = {"call_id": f"c{n}", "name": "exec_command", "arguments": f'{{"cmd": "ls {n}"}}'}
    return [
        record("event_msg", type="task_started", turn_id=f"t{n}"),
        item("UserMessage", f"prompt {n}"),
        item("AgentMessage", "Let me look."),
        record("response_item", type="function_call", **call),
        record("response_item", type="function_call_output", call_id=f"c{n}"),
        item("AgentMessage", f"reply {n}"),
        record("event_msg", n + 0.5, type="task_complete", turn_id=f"t{n}"),
    ]


TURNS = {"claude-code": claude_turn, "codex": codex_turn}
each_vendor = pytest.mark.parametrize(("name", "turn"), TURNS.items())


@pytest.fixture
def file(tmp_path):
    return tmp_path / "transcript.jsonl"


def written(name, file, *rows):
    with file.open("ab") as out:
        out.writelines(r if isinstance(r, bytes) else json.dumps(r).encode() + b"\n" for r in rows)
    return find(name).history("id", str(file))


@each_vendor
def test_turns_are_found_by_count_time_and_id(name, turn, file):
    history = written(name, file, *turn(1), *turn(2), *turn(3))
    second, third = history.last(2)
    assert (second.id, second.at, second.prompt, second.reply) == ("t2", 2, "prompt 2", "reply 2")
    assert (second.outcome, second.partial) == ("done", False)
    assert second.actions == (Action("Bash", "ls 2", 2),)
    assert history.since(2.25) == [second, third]
    assert (history.turn("t2"), history.turn("t9")) == (second, None)
    assert (history.title(), history.action()) == ("prompt 1", Action("Bash", "ls 3", 3))


@each_vendor
def test_only_the_latest_turn_can_still_be_running(name, turn, file):
    *begun, _, _, _ = turn(1)
    history = written(name, file, *begun, b'{"type": "half writ')
    [running] = history.last(5)
    assert (running.outcome, running.reply) == ("unfinished", "Let me look.")
    assert history.action().running
    crashed, _ = written(name, file, b"\n", *turn(2)).last(5)
    assert (crashed.outcome, crashed.actions[0].running) == ("interrupted", False)


@each_vendor
def test_a_reply_whose_prompt_is_too_long_to_read_is_given_to_no_other(
    name, turn, file, monkeypatch
):
    monkeypatch.setattr(records, "MAX_LINE", 100_000)
    opening, *rest = turn(2)
    history = written(name, file, *turn(1), opening | {"image": "x" * 200_000}, *rest)
    found = [(each.reply, each.partial) for each in history.last(5)]
    assert found == [("reply 1", False), ("reply 2", True)]


@each_vendor
def test_only_the_end_of_a_huge_file_is_read(name, turn, file, monkeypatch):
    file.touch()
    os.truncate(file, 500 * 2**20)
    history = written(name, file, b"\n", *turn(1), *turn(2), *turn(3))
    sizes, pread = [], os.pread
    monkeypatch.setattr(os, "pread", lambda f, size, at: sizes.append(size) or pread(f, size, at))
    assert history.last(2) == history.since(2)
    assert history.turn("t2")
    assert history.action()
    assert 0 < sum(sizes) < 2**20


json_values = st.recursive(
    st.none() | st.integers() | st.text(max_size=3) | st.just("\ud83d"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("text"), inner),
    max_leaves=3,
)


def spoiled(value, draw):
    if isinstance(value, dict) and draw(st.integers(0, 4)):
        key = draw(st.sampled_from(sorted(value)))
        return value | {key: spoiled(value[key], draw)}
    if isinstance(value, list) and draw(st.integers(0, 4)):
        return [spoiled(value[0], draw)]
    return draw(json_values)


@each_vendor
@given(data=st.data())
def test_damage_to_one_turn_leaves_the_next_whole(name, turn, tmp_path_factory, data):
    file = tmp_path_factory.mktemp("damaged") / "transcript.jsonl"
    damaged = [spoiled(row, data.draw) for row in turn(1)]
    history = written(name, file, *damaged, data.draw(st.binary()) + b"\n", *turn(2))
    last = history.last(99)[-1]
    assert (last.prompt, last.reply, last.outcome) == ("prompt 2", "reply 2", "done")
    history.title().encode()


@given(st.lists(st.integers(0, 40), max_size=8), st.sampled_from([b"\n", b"\r\n", b"\n\n"]))
def test_lines_are_whole_wherever_a_block_ends(tmp_path_factory, lengths, newline):
    file = tmp_path_factory.mktemp("lines") / "lines.jsonl"
    rows = [{"a": "é" * length} for length in lengths]
    file.write_bytes(newline.join(json.dumps(row, ensure_ascii=False).encode() for row in rows))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records, "_BLOCK", 7)
        assert list(records.read_backwards(str(file), 2**20)) == rows[::-1]


def test_a_stop_hook_that_continues_a_turn_does_not_replace_its_reply(file):
    feedback = user("t", "Stop hook feedback:\nYou have mail.", isMeta=True)
    history = written("claude-code", file, user("t", "question"), says("answer"), feedback)
    assert history.turn("t").outcome == "unfinished"
    written("claude-code", file, *claude_turn(1)[2:3], says("mail read"))
    assert (history.turn("t").prompt, history.turn("t").reply) == (
        "question",
        "answer\n\nmail read",
    )


def test_a_local_command_is_no_turn_but_a_skill_is(file):
    command = "<command-name>/{}</command-name>\n<command-args>now</command-args>".format
    history = written(
        "claude-code",
        file,
        user("skill", command("review")),
        says("a subagent's words") | {"isSidechain": True},
        says("fine"),
        user("local", command("model")),
        user("local", "<local-command-stdout>Set</local-command-stdout>"),
        {"type": "custom-title", "customTitle": "Mine"},
        {"type": "ai-title", "aiTitle": "Guessed"},
    )
    assert [(each.prompt, each.reply) for each in history.last(5)] == [("/review now", "fine")]
    assert history.title() == "Mine"


def test_opencode_takes_a_prompt_into_the_running_turn_but_not_into_a_crashed_one(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("OPENCODE_DB", str(tmp_path / "what?.db"))
    person, begun = {"role": "user"}, {"role": "assistant"}
    called = begun | {"finish": "tool-calls", "time": {"completed": 1}}
    messages = [person, begun, person, called, person, called | {"finish": "stop"}, "damaged"]
    with closing(sqlite3.connect(tmp_path / "what?.db")) as database, database:
        database.execute("CREATE TABLE message (id, session_id, time_created, data)")
        database.execute("CREATE TABLE part (id, message_id, data)")
        for n, info in enumerate(messages):
            part = json.dumps({"type": "text", "text": str(n)}) if n < 6 else b"\xff"
            database.execute("INSERT INTO part VALUES (0, ?, ?)", [f"m{n}", part])
            row = [f"m{n}", n, json.dumps(info)]
            database.execute("INSERT INTO message VALUES (?, 'id', ?, ?)", row)
    found = [(t.id, t.prompt, t.outcome) for t in find("opencode").history("id").last(5)]
    assert found == [("m0", "0", "interrupted"), ("m2", "2\n\n4", "done")]


@pytest.mark.parametrize("name", [*TURNS, "opencode"])
@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda _: None])
def test_a_conversation_that_is_no_file_is_gone(name, make, file, monkeypatch):
    monkeypatch.setenv("OPENCODE_DB", str(file))
    make(file)
    history = find(name).history("*", str(file))
    assert not (history.exists())
    assert not (history.title())
    assert not (history.action())
    assert not (history.last(1))


def test_a_prompt_that_codex_has_only_put_before_its_model_is_its_turns_prompt(file):
    def message(n, kind, words):
        about = {"turn_id": f"t{n}", "content_item_kinds": [kind]}
        body = {"type": "message", "role": "user", "content": [{"text": words}]}
        body["internal_chat_message_metadata_passthrough"] = about
        return {"type": "response_item", "payload": body} | stamp(n)

    began, *whole = codex_turn(1)
    rows = [began, message(1, "user.text", "prompt 1"), *whole]
    # Codex was cut off before it wrote the prompt's `UserMessage`.
    rows += [codex_turn(2)[0], message(2, "environments.environment_context", "<cwd>")]
    rows += [message(2, "user.text", "prompt 2"), message(2, "generic.turn_aborted", "<aborted>")]
    rows += [codex_turn(3)[0], message(3, "generic.turn_aborted", "<aborted>")]
    turns = written("codex", file, *rows).last(5)
    assert [(turn.id, turn.prompt) for turn in turns] == [("t1", "prompt 1"), ("t2", "prompt 2")]
