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
import trio
from hypothesis import given
from hypothesis import strategies as st

from petbridge.cli import listing
from petbridge.core.agents import Usage
from petbridge.core.approvals import Decision
from petbridge.flow import upkeep
from petbridge.flow.context import open_context
from petbridge.settings.config import parse_settings
from petbridge.witness import roster
from petbridge.witness.envelope import HOLD, Envelope, Sender
from petbridge.witness.service import Witnesses
from tests.support.agents import MAIN, payloads
from tests.support.hooks import bash_call, payload

PROMPT, STOP = payload("UserPromptSubmit"), payload("Stop")
IDLE_PROMPT = payload("Notification", notification_type="idle_prompt")


class Hub:
    def __init__(self, context):
        self.context, self.witnesses = context, Witnesses(context)
        self._pids = itertools.count(2**30)

    def fire(self, body, source="claude-code"):
        sender = Sender(next(self._pids), 0)
        return self.witnesses.receive(Envelope(source, "", sender, json.dumps(body).encode()))

    @property
    def agents(self):
        return list(self.context.board.agents.values())

    @property
    def alerts(self):
        return [n.status for n in reversed(self.context.board.history.last_notifications(100))]


@pytest.fixture
def hub(context):
    return Hub(context)


def test_a_long_silence_changes_nothing_but_is_shown(hub):
    hub.fire(PROMPT)
    [agent] = msgspec.to_builtins(hub.agents)
    later = hub.context.intake.clock() + 7200

    def lines(width):
        _, block = listing.layout([agent | {"unread": 0, "approvals": []}], later, width)
        return ["".join(cell.text for cell in line) for line in block]

    assert lines(80) == ["shop  claude-code  shop     working  2h   last heard 2h ago"]
    assert lines(50) == ["shop  claude-code  shop     working  2h", "  last heard 2h ago"]


def test_idle_notices_do_not_repeat_the_alert(hub):
    for body in (PROMPT, STOP, *[IDLE_PROMPT] * 5):
        hub.fire(body)
    assert (hub.agents[0].state, hub.alerts) == ("done", ["completed"])


def test_subagents_and_background_work_are_no_result(hub):
    helper = {"agent_id": "h", "agent_type": "general-purpose"}
    paused = STOP | {"background_tasks": [{"status": "running"}]}
    failed, stopped = bash_call("PostToolUseFailure", **helper), payload("SubagentStop", **helper)
    for body in (PROMPT, failed, stopped, paused, IDLE_PROMPT):
        hub.fire(body)
    assert (hub.agents[0].state, hub.alerts) == ("working", [])
    hub.fire(STOP | {"background_tasks": []})
    assert hub.alerts == ["completed"]


async def test_a_request_that_ends_within_the_grace_alerts_nobody(hub, nursery, autojump_clock):
    nursery.start_soon(upkeep.raise_deferred, hub.context)
    hub.fire(bash_call("PermissionRequest"), "codex")
    await trio.sleep(0.9)
    hub.fire(bash_call("PostToolUse"), "codex")
    await trio.sleep(5)
    assert hub.alerts == []
    hub.fire(bash_call("PermissionRequest"), "codex")
    await trio.sleep(1.1)
    assert hub.alerts == ["needs-attention"]


def test_cursor_through_claude_codes_hooks_is_one_agent(hub):
    for body in (PROMPT, STOP):
        hub.fire(body | {"cursor_version": "2"})
        hub.fire(body | {"cursor_version": "2"}, "cursor")
    assert ([agent.source for agent in hub.agents], hub.alerts) == (["cursor"], ["completed"])


def test_a_late_hook_does_not_bring_an_agent_back_but_resuming_does(hub):
    for body in (PROMPT, payload("SessionEnd"), STOP, IDLE_PROMPT):
        hub.fire(body)
    assert hub.agents == []
    hub.fire(payload("SessionStart", source="resume"))
    hub.fire(bash_call("PreToolUse"))
    assert [agent.state for agent in hub.agents] == ["working"]


def test_usage_comes_from_the_status_line_and_from_the_rollout(hub, tmp_path):
    hub.fire(PROMPT)
    line = payload(None, context_window={"used_percentage": 41})
    hub.witnesses.receive(
        Envelope("claude-code", "StatusLine", Sender(1, 0), json.dumps(line).encode())
    )
    rollout = tmp_path / "rollout.jsonl"
    own = {"session_id": "s2", "transcript_path": str(rollout)}
    hub.fire(PROMPT | own, "codex")
    count = {
        "type": "token_count",
        "info": {"last_token_usage": {"total_tokens": 50}, "model_context_window": 200},
        "rate_limits": {"primary": {"used_percent": 7, "window_minutes": 10080}},
    }
    rollout.write_text(json.dumps({"type": "event_msg", "payload": count}) + '\n{"half')
    hub.fire(STOP | own, "codex")
    assert [agent.usage for agent in hub.agents] == [Usage(41), Usage(25, None, 7)]
    assert listing.usage(msgspec.to_builtins(hub.agents[1].usage)).text == "ctx 25% 7d 7%"


def test_an_error_that_reaches_the_transcript_late_does_not_end_the_next_turn(hub, tmp_path):
    transcript = tmp_path / "transcript.jsonl"
    failed = {"type": "assistant", "isApiErrorMessage": True}

    def fire(event, turn, *rows):
        with transcript.open("a") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)
        hub.fire(payload(event, prompt_id=turn, transcript_path=str(transcript)))
        return hub.agents[0].state

    fire("UserPromptSubmit", "one")
    assert fire("StopFailure", "one", {"type": "user", "promptId": "one"}) == "error"
    assert fire("PreCompact", "two", failed) == "working"
    assert fire("PostCompact", "two") == "idle"
    fire("UserPromptSubmit", "three")
    assert fire("PreToolUse", "three", {"type": "user", "promptId": "three"}, failed) == "error"


def test_a_transcript_that_is_a_pipe_is_not_opened(hub, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for body in (PROMPT, bash_call("PermissionRequest")):
        hub.fire(body | {"transcript_path": str(tmp_path / "pipe")}, "codex")
    assert hub.agents[0].state == "waiting"


def test_agents_and_their_rows_are_bounded(hub, monkeypatch):
    monkeypatch.setattr(roster, "MAX_AGENTS", 3)
    for number in range(5):
        hub.fire(PROMPT | {"session_id": str(number)})
    assert [agent.session_id for agent in hub.agents] == ["2", "3", "4"]
    assert all(agent.expires for agent in hub.agents)
    assert hub.context.db.execute("SELECT count(*) FROM witnesses").fetchone() == (3,)


@pytest.mark.parametrize("vendor", MAIN)
def test_no_word_of_a_real_payload_is_stored(hub, vendor):
    for body in payloads(vendor):
        hub.fire(body, vendor)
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
def test_no_order_of_events_allows_without_a_matching_answer(vendor, first, later):
    home = Path(tempfile.mkdtemp())
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, home)
        context = open_context(parse_settings(""), home)
        stack.enter_context(closing(context.db))
        hub, approver = Hub(context), stack.enter_context(ExitStack())
        holding, board = hub.witnesses.holding, context.board
        approver.enter_context(context.approvals.approver("test"))
        # Each hook that was told to hold, and the verdict that it alone may come back with.
        hooks, due, waits = [], {}, {}

        def wait(hook):
            if hook["id"] not in waits:
                waits[hook["id"]] = stack.enter_context(ExitStack())
                hook["hold"] = waits[hook["id"]].enter_context(holding.claim(hook["ticket"]))

        for what, which, detail in [first, *later]:
            hook = hooks[which % len(hooks)] if isinstance(which, int) else None
            if hook is None:
                known = set(board.approvals)
                reply = hub.fire(bash_call(what, detail, session_id=which), vendor)
                assert b"allow" not in reply
                if reply.startswith(HOLD):
                    [id] = set(board.approvals) - known
                    assert context.approvals.detail(id) == detail
                    ticket = reply.removeprefix(HOLD).decode()
                    hooks.append({"id": id, "ticket": ticket, "asked": (which, detail)})
                for other in hooks:
                    ended = what == "PostToolUse" and other["asked"] == (which, detail)
                    if ended or (what == "SessionEnd" and other["asked"][0] == which):
                        due.setdefault(other["id"], None)
            elif what == "answer":
                took = context.approvals.answer(hook["id"], Decision(detail, "test"))
                assert not (took and hook["id"] in due)
                due.setdefault(hook["id"], detail if took else None)
            elif what == "approver":
                approver.close()
                holding.review()
                due = {hook["id"]: None for hook in hooks} | due
                approver.enter_context(context.approvals.approver("test"))
            else:
                wait(hook)
                if what == "leave":
                    waits[hook["id"]].close()
                    due.setdefault(hook["id"], None)

        for hook in hooks:
            wait(hook)
            reply = hook["hold"].reply()
            verdict = reply and reply["hookSpecificOutput"]["decision"]["behavior"]
            assert verdict == due.get(hook["id"])
        recorded = {decided.id: decided.verdict for decided in context.approvals.decided(99)}
        assert recorded == {id: verdict for id, verdict in due.items() if verdict}
