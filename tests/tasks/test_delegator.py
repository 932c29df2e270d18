"""Counting the tokens that a delegating Codex uses during a task."""

from petbridge.connectors.workers.types import Tokens
from petbridge.tasks.delegator import tokens_since, tokens_so_far
from petbridge.tasks.inputs import Caller
from tests.support.small_claude import append


async def test_only_what_its_own_conversation_used_meanwhile_counts(tmp_path):
    rollout = tmp_path / "sessions/2026/01/02/rollout-2026-01-02T03-04-05-abc.jsonl"
    caller = Caller(thread_id="abc", codex_home=str(tmp_path))

    def used(**totals):
        append(rollout, {"type": "event_msg", "payload": {"info": {"total_token_usage": totals}}})

    assert await tokens_so_far(caller) is None
    used(total_tokens=10, reasoning_output_tokens=1)
    start = await tokens_so_far(caller)
    used(total_tokens=25, reasoning_output_tokens=3)
    wanted = Tokens("attempt", total_tokens=15, reasoning_tokens=2)
    assert await tokens_since(caller, start) == wanted
    assert await tokens_so_far(Caller(thread_id="*", codex_home=str(tmp_path))) is None
