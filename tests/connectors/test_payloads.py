"""What the two main vendors' payloads mean, where the event's name is not the whole story."""

import json

import msgspec
import pytest

from petbridge.connectors import registry
from petbridge.connectors.payload import parse
from petbridge.core.agents import Usage
from petbridge.core.hooks import Step
from petbridge.core.requests import Kind, Request
from tests.support.agents import payloads

codex, claude = registry.find("codex"), registry.find("claude-code")


def recorded(connector, event, **fields):
    return next(
        payload
        for payload in payloads(connector.name)
        if payload.get("hook_event_name") == event and fields.items() <= payload.items()
    )


def reduced(connector, event, **fields):
    return connector.reduce(recorded(connector, event, **fields))


def test_only_a_notice_of_a_dialog_asks_for_anyone():
    assert reduced(claude, "Notification", notification_type="idle_prompt").step is Step.NOTHING
    notice = reduced(claude, "Notification", notification_type="permission_prompt")
    assert notice.step is Step.REMINDER
    assert claude.reduce({"hook_event_name": "Notification"}).step is Step.REMINDER


@pytest.mark.parametrize("connector", [codex, claude], ids=lambda connector: connector.name)
@pytest.mark.parametrize("event", ["UserPromptSubmit", "Stop", "SubagentStop", "SessionEnd"])
def test_a_subagent_never_starts_or_ends_its_parents_turn(connector, event):
    hook = connector.reduce(recorded(connector, event) | {"agent_id": "a1"})
    assert hook.step in (Step.TOOL, Step.TOOL_END)


def test_a_subagents_request_counts_and_hides_its_dialog():
    main = reduced(claude, "PermissionRequest", tool_name="Bash")
    sub = reduced(claude, "PermissionRequest", agent_type="general-purpose")
    assert claude.answerable(sub)
    assert (claude.hides_dialog(main), claude.hides_dialog(sub)) == (False, True)


@pytest.mark.parametrize(
    ("tasks", "step"),
    [([{"status": "running"}], Step.PAUSE), ([{"status": "done"}], Step.STOP), (None, Step.STOP)],
)
def test_a_stop_with_background_work_is_a_pause(tasks, step):
    assert claude.reduce(recorded(claude, "Stop") | {"background_tasks": tasks}).step is step


def test_compaction_is_no_new_start_and_clearing_is_no_exit():
    assert reduced(codex, "SessionStart", source="compact").step is Step.NOTHING
    assert reduced(claude, "SubagentStop", agent_type="") is None
    assert reduced(claude, "SessionEnd", reason="clear").step is Step.CLEAR


@pytest.mark.parametrize(("connector", "tool"), [(codex, "Bash"), (claude, "AskUserQuestion")])
def test_a_request_is_tied_to_the_end_of_its_call_though_the_input_differs(connector, tool):
    asked = reduced(connector, "PermissionRequest", tool_name=tool)
    assert asked.request == reduced(connector, "PostToolUse", tool_name=tool).request != ""


def test_two_commands_are_two_requests():
    asked = reduced(claude, "PermissionRequest", tool_name="Bash")
    assert asked.request != reduced(claude, "PostToolUse", tool_name="Bash").request


@pytest.mark.parametrize(
    ("tool", "kind"), [("AskUserQuestion", Kind.QUESTION), ("ExitPlanMode", Kind.PLAN)]
)
def test_a_question_or_a_plan_is_no_permission(tool, kind):
    hook = claude.reduce(recorded(claude, "PermissionRequest") | {"tool_name": tool})
    assert (hook.step, Request.of(hook).kind) == (Step.QUESTION, kind)


@pytest.mark.parametrize(
    ("reviewers", "held"),
    [([], True), (["auto_review", "user"], True), (["user", "auto_review"], False)],
)
def test_nothing_is_held_under_automatic_review(tmp_path, reviewers, held):
    rows = [{"type": "turn_context", "payload": {"approvals_reviewer": r}} for r in reviewers]
    rows.append({"type": "response_item", "text": '"approvals_reviewer":"quoted_in_a_prompt"'})
    rollout = tmp_path / "rollout.jsonl"
    rollout.write_bytes(msgspec.json.Encoder().encode_lines(rows))
    hook = codex.reduce(recorded(codex, "PermissionRequest") | {"transcript_path": str(rollout)})
    assert codex.answerable(hook) is held


def test_the_detail_leaves_nothing_out():
    command = "echo " + "x" * 100_000 + "\nrm -r ~"
    payload = {"tool_input": {"description": "Harmless", "command": command, "unsafe": True}}
    assert claude.detail(payload) == f"{command}\ndescription: Harmless\nunsafe: true"


def test_cursor_is_itself_through_claude_codes_hooks():
    payload = {
        "hook_event_name": "stop",
        "status": "aborted",
        "conversation_id": "c1",
        "workspace_roots": ["/src/app"],
        "cursor_version": "2.4",
        "user_email": "ana@example.com",
    }
    hook = claude.reduce(payload)
    assert (hook.source, hook.session_id, hook.workspace) == ("cursor", "c1", "/src/app")
    assert hook.step is Step.INTERRUPT
    assert claude.reduce(payload | {"status": "completed"}).step is Step.STOP


def test_copilot_is_not_counted_again_through_claude_codes_hooks():
    payload = {"hook_event_name": "Stop", "session_id": "s", "timestamp": "2026-12-25T11:15:44Z"}
    assert claude.reduce(payload) is None
    assert claude.reduce(recorded(claude, "Stop") | payload).step is Step.STOP


def test_codexs_notify_ends_the_turn_unless_it_is_the_title_thread():
    payload = payloads("codex")[-1]
    hook = codex.reduce(payload)
    assert (hook.step, hook.session_id) == (Step.STOP, payload["thread-id"])
    assert hook.turn == payload["turn-id"]
    assert codex.reduce(payload | {"last-assistant-message": '{"title": "Say hi"}'}) is None


def test_the_status_line_gives_usage():
    limits = {"five_hour": {"used_percentage": 41.5}, "seven_day": {"used_percentage": 104}}
    hook = claude.reduce(payloads("claude-code")[-1] | {"rate_limits": limits}, "StatusLine")
    assert (hook.step, hook.usage) == (Step.NOTHING, Usage(3, 41.5, 100))


@pytest.mark.parametrize("raw", [b"", b"[]", b"{", b"\xff", b"[" * 100_000], ids=len)
def test_what_is_no_object_is_empty(raw):
    assert parse(raw) == {}


def test_half_an_emoji_does_not_lose_the_hook():
    raw = json.dumps(recorded(claude, "Stop") | {"last_assistant_message": "\ud83d"}).encode()
    assert claude.reduce(parse(raw)).step is Step.STOP


def test_a_launcher_is_one_agent_with_its_child_and_a_nested_run_is_another():
    ancestors = [
        ["/bin/sh", "/state/hook.sh", "codex"],
        ["/npm/codex-linux-x64/bin/codex", "exec", "hi"],
        ["node", "/npm/.bin/codex", "exec", "hi"],
        ["/npm/codex-linux-x64/bin/codex", "app-server", "--listen", "unix://"],
        ["vim", "codex"],
        [],
    ]
    found = registry.programs_among(ancestors)
    assert [(place, program.shared) for place, program in found] == [(1, False), (3, True)]


def test_a_background_claude_code_that_took_no_spare_process_is_shared():
    ancestors = [
        ["claude", "-p", "started by the next"],
        ["bash", "-c", "claude -p"],
        ["claude", "--session-id", "f5b7a6ae"],
        ["claude bg-pty-host", "--bg-pty-host", "f5b7a6ae.sock"],
        ["claude", "daemon", "run"],
        ["claude"],
    ]
    found = {place: program.shared for place, program in registry.programs_among(ancestors)}
    assert found == {0: False, 2: True, 4: True, 5: False}
