"""Turns as Pi and Qwen Code record them, in the cases that a plain conversation does not show."""

import json

from petbridge.connectors import registry
from petbridge.core.hook_turns import HookTurn, follow


def turns(tmp_path, vendor, rows):
    file = tmp_path / "record.jsonl"
    file.write_text("".join(f"{json.dumps(row)}\n" for row in rows) + '{"half writ')
    return [(t.prompt, t.reply, t.outcome) for t in history(vendor, file).last(9)]


def history(vendor, file):
    return registry.find(vendor).history("id", str(file))


def pi(second, role, words, sent=None, **more):
    message = {"role": role, "content": words, "timestamp": 1000 * (sent or second), **more}
    return {"type": "message", "timestamp": f"1970-01-01T00:00:{second:02}Z", "message": message}


def qwen(kind, *parts, **more):
    return {"type": kind, "message": {"parts": list(parts)}, **more}


def request_ended(how, prompt_id="id########1"):
    event = {"event.name": f"qwen-code.api_{how}", "prompt_id": prompt_id}
    return {"type": "system", "systemPayload": {"uiEvent": event}}


def test_a_message_sent_to_pi_during_a_turn_joins_it(tmp_path):
    rows = [
        pi(1, "user", "one"),
        pi(4, "toolResult", "output"),
        pi(5, "user", "and this", sent=3),
        pi(6, "assistant", "both", stopReason="stop"),
        pi(8, "system", ""),
        pi(9, "user", "two", sent=7),
        pi(10, "assistant", "ha", stopReason="aborted"),
    ]
    expected = [("one\n\nand this", "both", "done"), ("two", "ha", "interrupted")]
    assert turns(tmp_path, "pi", rows) == expected


def test_qwens_cut_off_reply_is_no_result_and_a_side_requests_error_is_no_failure(tmp_path):
    rows = [
        qwen("user", {"text": "one"}),
        qwen("assistant", {"text": "ha"}),
        qwen("user", {"text": "two"}, {"text": "<qwen:user-prompt-submit-context>a hook's"}),
        request_ended("response"),
        qwen("assistant", {"text": "hm", "thought": True}, {"text": "whole"}),
        request_ended("error", "title"),
    ]
    expected = [("one", "ha", "interrupted"), ("two", "whole", "done")]
    assert turns(tmp_path, "qwen", rows) == expected


def test_qwens_notice_of_rest_hides_no_ending_whichever_comes_first():
    reduce = registry.find("qwen").reduce
    rest = reduce({"notification_type": "idle_prompt"}, "Notification")
    failure = reduce({"error": "unknown"}, "StopFailure")

    def state_after(*hooks):
        turn = follow(HookTurn(), reduce({"prompt": "go"}, "UserPromptSubmit"))
        for hook in hooks:
            turn = follow(turn, hook) or turn
        return turn.state

    assert state_after(rest) == "idle"
    assert state_after(reduce({}, "Stop"), rest) == "done"
    assert state_after(rest, failure) == state_after(failure, rest) == "error"
