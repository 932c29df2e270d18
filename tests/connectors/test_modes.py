"""An agent comes back with flags for the permissions and the model that it last had."""

import shlex

import pytest

from ding.errors import UserError
from ding.terminal.screen import Screen
from ding.terminal.view import read_screen
from petbridge.agents.accounts import account_in, with_account
from petbridge.agents.resuming import plan_resume
from petbridge.agents.run import Run
from petbridge.connectors import registry
from petbridge.connectors.connector import Freedom
from petbridge.connectors.vendors.claude_code import modes as claude
from petbridge.connectors.vendors.codex import modes as codex
from petbridge.witness.arrival import Origin
from tests.connectors.test_branches import write_rows

RULE = "─" * 40
# The rows round each program's box, with @ at the cursor and {} for what shows the mode.
BOXES = {
    "claude": f"{RULE}\n❯\N{NO-BREAK SPACE}@\n{RULE}\n  {{}}",
    "gemini": f"✦ a reply\n YOLO\n{RULE}\n {{}}\n > @\n workspace\n ~/project",
    "qwen": f"{RULE}\n> @\n{RULE}\n  {{}} (shift + tab to cycle)",
    "copilot": f"{RULE}\n❯ @\n{RULE}\n ← open sidebar · {{}} · / commands",
    "opencode": f"  ┃\n  ┃  @\n  ┃\n  ┃  {{}} · a mock\n  ╹{'▀' * 40}",
}
BOXES["kilo"] = BOXES["opencode"]


def mode_on(program, drawn):
    screen, rows = Screen(100, 30), drawn.split("\n")
    [(y, x)] = [(y, row.index("@")) for y, row in enumerate(rows) if "@" in row]
    screen.feed(("\r\n".join(rows).replace("@", "") + f"\x1b[{y + 1};{x + 1}H").encode())
    return " ".join(read_screen(screen, registry.find(program).profile()).modes)


@pytest.mark.parametrize(
    ("launch", "shown", "resumed"),
    [
        ("claude --permission-mode=auto", "⏸ plan mode on", "--permission-mode plan"),
        ("claude --verbose", "◯ helper  ⏵⏵ bypass permissions on", "--verbose"),
        ("gemini -y", "Shift+Tab to accept edits", "--approval-mode default"),
        ("gemini --yolo", "YOLO Ctrl+Y", "--approval-mode yolo"),
        ("gemini --approval-mode=yolo", "plan Shift+Tab to manual", "--approval-mode plan"),
        ("gemini -m a", "shell mode", "-m a"),
        ("qwen -y", "⏸ Ask permissions", "--approval-mode default"),
        ("qwen -y", "Auto mode", "--approval-mode auto"),
        ("copilot --yolo --autopilot", "Autopilot · Allow All", "--yolo --autopilot"),
        ("copilot --allow-all --autopilot", "Interactive · Manual Approval", ""),
        ("copilot --allow-all-tools", "Plan · Manual Approval", "--allow-all-tools --mode plan"),
        ("opencode --auto", "Build auto", "--auto --agent build"),
        ("opencode --auto --agent mine", "Mine", "--agent mine"),
        ("opencode --agent build", "Mine", ""),
        ("kilo --yolo", "Ask ", "--agent ask"),
    ],
)
def test_the_mode_on_screen_decides_the_flags(launch, shown, resumed):
    program, *arguments = launch.split()
    mode = mode_on(program, BOXES[program].format(shown))
    assert " ".join(registry.find(program).last_arguments(arguments, None, mode)) == resumed


def test_copilot_loses_single_permissions_once_it_has_said_that_they_are_off():
    message = " ● Permission policy: Manual Approval for this session.\n ~/project\n"
    mode = mode_on("copilot", message + BOXES["copilot"].format("Interactive · Manual Approval"))
    assert registry.find("copilot").last_arguments(("--allow-all-tools",), None, mode) == ()


@pytest.mark.parametrize(
    ("program", "variable"),
    [
        ("gemini", "GOOGLE_GEMINI_BASE_URL"),
        ("qwen", "OPENAI_BASE_URL"),
        ("copilot", "COPILOT_PROVIDER_BASE_URL"),
        ("opencode", "ANTHROPIC_BASE_URL"),
        ("kilo", "KILO_API_URL"),
        ("pi", "AZURE_OPENAI_BASE_URL"),
    ],
)
def test_a_changed_endpoint_is_refused(program, variable):
    connector = registry.find(program)
    with pytest.raises(UserError, match=variable):
        with_account({}, account_in({variable: "http://work"}, connector), connector)


@pytest.fixture
def narrowed(tmp_path):
    """A rollout whose turn had full access, and was then narrowed with no further turn."""
    turn = {"sandbox_policy": {"type": "danger-full-access"}, "approval_policy": "never"}
    settings = {
        "permission_profile": {"type": "managed", "file_system": {"entries": [{"access": "read"}]}},
        "approval_policy": {"granular": {"rules": True}},
        "approvals_reviewer": "user",
    }
    rows = [{"type": "turn_context", "payload": turn}, {"payload": {"thread_settings": settings}}]
    return write_rows(tmp_path / "rollout.jsonl", rows)


PINNED = (
    '--config=sandbox_mode="read-only"',
    "--config=sandbox_workspace_write.network_access=false",
    '--config=approval_policy={"granular"={"rules"=true}}',
    '--config=approvals_reviewer="user"',
)


@pytest.mark.parametrize(
    "flags", ["", "--yolo", "--approve-for-me", "-c sandbox_mode=x --config=approval_policy=never"]
)
def test_codex_restores_its_own_permissions_and_a_fork_is_given_them(narrowed, flags):
    assert codex.last_arguments(shlex.split(flags), narrowed) == ()
    assert codex.last_arguments(shlex.split(flags), narrowed, is_copy=True) == PINNED


def test_a_codex_that_saved_no_turn_is_launched_afresh_with_its_permissions(narrowed, tmp_path):
    about = {"key": "k", "agent": "a", "name": "api", "first": 0, "origin": Origin()}
    launch = {"program": ("codex",), "arguments": ("-s", "read-only")}
    run = Run(source="codex", conversation="c", transcript=narrowed, **about | launch)
    assert plan_resume(tmp_path, run, {}).command == ("codex", *PINNED)


def test_a_profile_or_a_hand_off_does_not_undo_the_narrowing_of_codex(narrowed):
    assert codex.last_arguments(["-p", "wide", "-a", "never"], narrowed) == ("-p", "wide", *PINNED)
    assert codex.freedom(narrowed) is Freedom.ASKS


def choosing(typed, printed):
    said = (
        f"<command-name>/model</command-name>\n<command-args>{typed}</command-args>",
        f"<local-command-stdout>Set model to `{printed}`</local-command-stdout>",
    )
    return [{"message": {"content": words}} for words in said]


@pytest.mark.parametrize(
    ("typed", "printed", "flags"),
    [
        ("sonnet[1m]", "Sonnet 5.6", ("--model", "sonnet[1m]")),
        ("", "Opus 5.6 (default)", ("--model", "opus")),
        ("", "A gateway's own", ()),
    ],
)
def test_claude_code_is_given_a_model_that_was_chosen_after_its_last_turn(
    tmp_path, typed, printed, flags
):
    rows = [{"requestedModel": "haiku"}, *choosing(typed, printed)]
    assert claude.last_arguments(["--model=haiku"], write_rows(tmp_path / "a", rows), "") == flags


@pytest.mark.parametrize(
    ("typed", "printed", "used", "given"),
    [
        ("opus[1m]", "Opus 5.6", "claude-opus-5-6", "opus[1m]"),
        ("opus", "Opus 5.6", "claude-sonnet-5-6", "claude-sonnet-5-6"),
        ("opusplan", "Opus in plan mode", "claude-sonnet-5-6", "opusplan"),
        ("", "A gateway's own", "gateway-1", "gateway-1"),
    ],
)
def test_claude_code_is_given_its_chosen_model_unless_it_has_since_used_another(
    tmp_path, typed, printed, used, given
):
    response = {"requestedModel": used, "message": {"model": "as the server calls it"}}
    file = write_rows(tmp_path / "a", [*choosing(typed, printed), response])
    assert claude.last_arguments(["--model=haiku"], file, "") == ("--model", given)
