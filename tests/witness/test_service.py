"""Vendors' payloads into the hub's insides, on a clock of the test's own."""

import itertools
import json
import os
import shutil
import tempfile
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from trio.lowlevel import checkpoint
from trio.testing import wait_all_tasks_blocked

from petbridge.cli import rows
from petbridge.core.agents import Usage
from petbridge.core.requests import Answer
from petbridge.core.statuses import SILENCE
from petbridge.flow import upkeep
from petbridge.flow.context import open_context
from petbridge.hooks.envelope import HOLD, Envelope, Sender
from petbridge.hub.hook_path import wire_hooks
from petbridge.settings.config import parse_settings
from petbridge.witness import roster
from tests.support.agents import MAIN, payloads
from tests.support.hooks import bash_call, payload

PROMPT, STOP = payload("UserPromptSubmit"), payload("Stop")
IDLE_PROMPT = payload("Notification", notification_type="idle_prompt")


class Hub:
    """The hook path with no server. Its services do not run, so `fire` does their part."""

    def __init__(self, context):
        self.context, self.path = context, wire_hooks(context, lambda event: event)
        self._pids = itertools.count(2**30)

    async def fire(self, body, source="claude-code", event=""):
        sender = Sender(next(self._pids), 0)
        envelope = Envelope(source, event, sender, json.dumps(body).encode())
        reply = await self.path.hooks.receive(envelope)
        for key in list(self.path.witnesses.roster.records):
            await self.path.witnesses.files.read(key)
        return reply

    @property
    def agents(self):
        return list(self.context.board.agents.values())

    @property
    def alerts(self):
        return [n.status for n in reversed(self.context.board.history.last_notifications(100))]


@pytest.fixture
def hub(context):
    return Hub(context)


async def test_a_long_silence_changes_nothing_but_is_shown(hub, nursery, mock_clock):
    intake, witnesses = hub.context.intake, hub.path.witnesses
    began = intake.clock() - mock_clock.current_time()
    intake.clock = lambda: began + mock_clock.current_time()
    witnesses.sessions.all_reported.set()
    nursery.start_soon(witnesses.run, checkpoint)
    nursery.start_soon(upkeep.expire_agents, hub.context)

    async def after(seconds):
        await wait_all_tasks_blocked()
        mock_clock.jump(seconds)
        await wait_all_tasks_blocked()
        return msgspec.to_builtins(hub.agents)

    await hub.fire(PROMPT)
    [agent] = await after(7201)
    extras = {"unread": 0, "approvals": [], "title": "", "action": None}

    def lines(width):
        _, block = rows.layout([agent | extras], intake.clock(), width)
        return ["".join(cell.text for cell in line) for line in block]

    assert lines(80) == ["shop  claude-code  shop     working  2h   last heard 2h ago"]
    assert lines(50) == ["shop  claude-code  shop     working  2h", "  last heard 2h ago"]
    # With no process to watch, it leaves after a day. That is no result either.
    assert (await after(SILENCE), hub.alerts) == ([], [])


async def test_idle_notices_do_not_repeat_the_alert(hub):
    for body in (PROMPT, STOP, *[IDLE_PROMPT] * 5):
        await hub.fire(body)
    assert (hub.agents[0].state, hub.alerts) == ("done", ["completed"])


async def test_subagents_and_background_work_are_no_result(hub):
    helper = {"agent_id": "h", "agent_type": "general-purpose"}
    paused = STOP | {"background_tasks": [{"status": "running"}]}
    failed, stopped = bash_call("PostToolUseFailure", **helper), payload("SubagentStop", **helper)
    for body in (PROMPT, failed, stopped, paused, IDLE_PROMPT):
        await hub.fire(body)
    assert (hub.agents[0].state, hub.alerts) == ("working", [])
    await hub.fire(STOP | {"background_tasks": []})
    assert hub.alerts == ["completed"]


async def test_a_request_that_ends_within_the_grace_alerts_nobody(hub, nursery, mock_clock):
    nursery.start_soon(upkeep.raise_deferred, hub.context)

    async def after(seconds):
        await wait_all_tasks_blocked()
        mock_clock.jump(seconds)
        await wait_all_tasks_blocked()

    await hub.fire(bash_call("PermissionRequest"), "codex")
    await after(0.9)
    await hub.fire(bash_call("PostToolUse"), "codex")
    await after(5)
    assert hub.alerts == []
    await hub.fire(bash_call("PermissionRequest"), "codex")
    await after(1.1)
    assert hub.alerts == ["needs-attention"]


async def test_cursor_through_claude_codes_hooks_is_one_agent(hub):
    for body in (PROMPT, STOP):
        await hub.fire(body | {"cursor_version": "2"})
        await hub.fire(body | {"cursor_version": "2"}, "cursor")
    assert ([agent.source for agent in hub.agents], hub.alerts) == (["cursor"], ["completed"])


async def test_a_late_hook_does_not_bring_an_agent_back_but_resuming_does(hub):
    for body in (PROMPT, payload("SessionEnd"), STOP, IDLE_PROMPT):
        await hub.fire(body)
    assert hub.agents == []
    await hub.fire(payload("SessionStart", source="resume"))
    await hub.fire(bash_call("PreToolUse"))
    assert [agent.state for agent in hub.agents] == ["working"]


async def test_usage_comes_from_the_status_line_and_from_the_rollout(hub, tmp_path):
    await hub.fire(PROMPT)
    line = payload(None, context_window={"used_percentage": 41})
    await hub.fire(line, event="StatusLine")
    rollout = tmp_path / "rollout.jsonl"
    own = {"session_id": "s2", "transcript_path": str(rollout)}
    await hub.fire(PROMPT | own, "codex")
    count = {
        "type": "token_count",
        "info": {"last_token_usage": {"total_tokens": 50}, "model_context_window": 200},
        "rate_limits": {"primary": {"used_percent": 7, "window_minutes": 10080}},
    }
    rollout.write_text(json.dumps({"type": "event_msg", "payload": count}) + '\n{"half')
    await hub.fire(STOP | own, "codex")
    assert [agent.usage for agent in hub.agents] == [Usage(41), Usage(25, None, 7)]
    assert rows.usage(msgspec.to_builtins(hub.agents[1].usage)).text == "ctx 25% 7d 7%"


async def test_an_error_that_reaches_the_transcript_late_does_not_end_the_next_turn(hub, tmp_path):
    transcript = tmp_path / "transcript.jsonl"
    failed = {"type": "assistant", "isApiErrorMessage": True}

    async def fire(event, turn, *records):
        with transcript.open("a") as file:
            file.writelines(json.dumps(row) + "\n" for row in records)
        await hub.fire(payload(event, prompt_id=turn, transcript_path=str(transcript)))
        return hub.agents[0].state

    await fire("UserPromptSubmit", "one")
    assert await fire("StopFailure", "one", {"type": "user", "promptId": "one"}) == "error"
    assert await fire("PreCompact", "two", failed) == "working"
    assert await fire("PostCompact", "two") == "idle"
    await fire("UserPromptSubmit", "three")
    assert (
        await fire("PreToolUse", "three", {"type": "user", "promptId": "three"}, failed) == "error"
    )


async def test_a_transcript_that_is_a_pipe_is_not_opened(hub, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for body in (PROMPT, bash_call("PermissionRequest")):
        await hub.fire(body | {"transcript_path": str(tmp_path / "pipe")}, "codex")
    assert hub.agents[0].state == "waiting"


async def test_agents_and_their_rows_are_bounded(hub, monkeypatch):
    monkeypatch.setattr(roster, "MAX_AGENTS", 3)
    for number in range(5):
        await hub.fire(PROMPT | {"session_id": str(number)})
    assert [agent.session_id for agent in hub.agents] == ["2", "3", "4"]
    assert all(agent.expires for agent in hub.agents)
    assert hub.context.db.execute("SELECT count(*) FROM witnesses").fetchone() == (3,)


@pytest.mark.parametrize("vendor", MAIN)
async def test_no_word_of_a_real_payload_is_stored(hub, vendor):
    for body in payloads(vendor):
        await hub.fire(body, vendor)
    stored = "\n".join(hub.context.db.iterdump())
    assert b"UserPromptSubmit".hex().upper() in stored
    for words in (b"SLOW 8", b"echo one", b"touch ", b"Which colour"):
        assert words.decode() not in stored
        assert words.hex().upper() not in stored  # as the dump shows a blob


words = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=8)
pids = st.integers(0, 2**31 - 1)
senders = st.builds(Sender, pids, pids, words, words, words, words)
envelopes = st.builds(Envelope, words, words, senders, st.binary(max_size=20) | st.just(b"\0\0"))
damage = st.sampled_from([b"", b"\0", b"\xff", b"-1", b"9" * 11])


@given(envelopes, st.integers(0, 9), damage)
def test_any_body_is_an_envelope_or_a_value_error(envelope, place, wrong):
    assert Envelope.decode(envelope.encode()) == envelope
    fields = envelope.encode().split(b"\0")
    fields[place] = wrong
    with suppress(ValueError):
        damaged = Envelope.decode(b"\0".join(fields))
        assert 0 <= damaged.sender.pid < 2**31
        assert Envelope.decode(damaged.encode()) == damaged


sessions, commands, picks = st.sampled_from("12"), st.sampled_from("ab"), st.integers(0, 5)
requests = st.tuples(st.just("PermissionRequest"), sessions, commands)
answers = st.tuples(st.just("answer"), picks, st.sampled_from(["allow", "deny"]))
happenings = st.one_of(
    requests,
    answers,
    st.tuples(
        st.sampled_from(["PreToolUse", "PostToolUse", "Stop", "UserPromptSubmit", "SessionEnd"]),
        sessions,
        commands,
    ),
    st.tuples(st.sampled_from(["wait", "leave", "approver"]), picks, st.none()),
)


@given(st.sampled_from(MAIN), requests, st.lists(happenings | answers, max_size=30))
async def test_no_order_of_events_allows_without_a_matching_answer(vendor, first, later):
    home = Path(tempfile.mkdtemp())
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, home)
        context = open_context(parse_settings(""), home)
        stack.enter_context(closing(context.db))
        hub, approver = Hub(context), stack.enter_context(ExitStack())
        holding, board = hub.path.holding, context.board
        approver.enter_context(context.requests.approver("test"))
        # Each hook that was told to hold. `due` is the verdict that it alone may come back with.
        hooks, decided = [], {}

        def wait(hook):
            if "waiting" not in hook:
                hook["waiting"] = stack.enter_context(ExitStack())
                hook["hold"] = hook["waiting"].enter_context(holding.waiting(hook["ticket"]))

        for what, which, detail in [first, *later]:
            hook = hooks[which % len(hooks)] if isinstance(which, int) else None
            if hook is None:
                reply = await hub.fire(bash_call(what, detail, session_id=which), vendor)
                assert b"allow" not in reply
                if reply.startswith(HOLD):
                    [id] = (
                        request.id
                        for request in board.approvals.values()
                        if request.agent.endswith(which)
                        and context.requests.content(request.id).detail == detail
                    )
                    ticket = reply.removeprefix(HOLD).decode()
                    hooks.append({"id": id, "ticket": ticket, "asked": (which, detail)})
                for other in hooks:
                    ended = what == "PostToolUse" and other["asked"] == (which, detail)
                    if ended or (what == "SessionEnd" and other["asked"][0] == which):
                        other.setdefault("due", None)
            elif what == "answer":
                took = context.requests.approve(hook["id"], Answer(detail, "test"))
                its_hooks = [h for h in hooks if h["id"] == hook["id"] and "due" not in h]
                if took:
                    its_hooks[0]["due"] = decided[hook["id"]] = detail
                for other in its_hooks:
                    other.setdefault("due", None)
            elif what == "approver":
                approver.close()
                holding.release_unwanted()
                for other in hooks:
                    other.setdefault("due", None)
                approver.enter_context(context.requests.approver("test"))
            else:
                wait(hook)
                if what == "leave":
                    hook["waiting"].close()
                    hook.setdefault("due", None)

        for hook in hooks:
            wait(hook)
            reply = hook["hold"].reply()
            verdict = reply and reply["hookSpecificOutput"]["decision"]["behavior"]
            assert verdict == hook.get("due")
        assert {record.id: record.verdict for record in context.requests.decided(99)} == decided
