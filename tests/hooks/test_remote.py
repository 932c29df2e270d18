"""Hooks through PET_BRIDGE_URL."""

import json

import pytest

from petbridge.core.hooks import Hook, Step
from petbridge.hooks.remote import as_event, carried_by
from petbridge.hub.hook_path import wire_hooks
from petbridge.witness.arrival import Arrival, Origin
from tests.support.hooks import alerts, bash_call, fire, payload, states, unread
from tests.support.waiting import wait_until


@pytest.mark.slow
def test_they_give_the_states_and_notifications_of_local_ones(machine, hub):
    far = {"PET_BRIDGE_URL": f"{hub.url}/events"}

    def step(body, state, notifications):
        fire(machine, "claude-code", body, far)
        assert states(hub) == {"shop": state}
        wait_until(lambda: unread(hub) == notifications, lambda: unread(hub))

    for turn in ("one", "two"):
        own = {"prompt_id": turn}
        step(payload("UserPromptSubmit", **own), "working", [])
        step(bash_call("PermissionRequest", **own), "waiting", ["needs-attention"])
        step(bash_call("PostToolUse", "another", **own), "waiting", ["needs-attention"])
        step(bash_call("PostToolUse", **own), "working", [])
        step(payload("Stop", **own), "done", ["completed"])
    assert alerts(hub) == ["needs-attention", "completed"] * 2


def test_an_older_hub_gets_a_status_and_no_hub_gets_content(machine, receivers):
    receiver = receivers()
    private = {"prompt": "a-private", "transcript_path": "/a-private.jsonl"}
    for body in (payload("UserPromptSubmit"), bash_call("PermissionRequest", "a-private")):
        fire(machine, "claude-code", body | private, {"PET_BRIDGE_URL": receiver.url})
    assert [event["status"] for event in receiver.taken()] == ["thinking", "needs-attention"]
    assert "a-private" not in json.dumps(receiver.taken())


def test_a_posted_failure_brings_a_fixed_phrase_and_no_text_of_the_senders():
    def cause_taken(cause):
        hook = Hook(source="codex", name="Stop", step=Step.FAILURE, cause=cause)
        return carried_by(as_event(Arrival(hook, Origin(), 1)), "id", 1).hook.cause

    assert cause_taken("ran out of context") == "ran out of context"
    assert cause_taken("says: open evil.example") == ""


def test_a_posted_hook_counts_once_and_reaches_no_agent_or_file_here(context):
    path = wire_hooks(context, lambda event: event)

    def arrival(step):
        hook = Hook(source="codex", name=step, step=step, session_id="s", workspace="/shop")
        return Arrival(hook, Origin(), context.intake.clock() + 999)

    here = path.witnesses.hear(arrival(Step.PROMPT))
    events = [as_event(arrival(step)) | {"id": step} for step in (Step.PROMPT, Step.STOP)]
    events[1]["hook"]["hook"]["transcript"] = "/etc/passwd"
    path.posting.post(events * 2)
    records = path.witnesses.roster.records
    [far] = (record for record in records.values() if record.key != here.key)
    assert (records[here.key].case.state, far.case.state, far.transcript) == ("working", "done", "")
    assert far.seen <= context.intake.clock()
    assert len(context.board.history.last_notifications(9)) == 1

    path.posting.post([{"source": "script", "status": "error", "hook": "its own meaning"}])
    assert context.board.agents["event:script:agent-task"].state == "error"
