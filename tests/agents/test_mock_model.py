"""The soaks judge "exactly once" by what the mock model takes to be new."""

from tests.support import mock_openai


def context_of(*items):
    conversation = [{"role": role, "content": [{"text": text}]} for role, text in items]
    return mock_openai.read({"input": conversation}).context


def test_context_is_new_once_when_codex_drops_a_reply_and_twice_when_it_is_repeated():
    listing = ("developer", "your inbox")
    first = [("user", "<environment>"), listing, ("user", "one")]
    assert context_of(*first) == ["your inbox"]
    assert context_of(*first, ("user", "two")) == []
    assert context_of(*first, listing, ("user", "two")) == ["your inbox"]
