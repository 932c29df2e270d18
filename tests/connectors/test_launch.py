"""What a session really runs for the user's command."""

import json
import tomllib

import pytest

from ding.session.info import SessionSpec
from petbridge.connectors import installer, registry
from petbridge.connectors.install.setup import Setup
from petbridge.connectors.planning import plan_launch

ID = "01a2b196-98ed-78a1-aba2-3bae6179e135"


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "codex-home"))

    def plan(line, usage="--no-daemon unix://PATH", connect=False, **fields):
        codex = tmp_path / "codex"
        codex.write_text(f"#!/bin/sh\necho {usage}\n")
        codex.chmod(0o755)
        command = ("./codex", *line.split())
        spec = SessionSpec(
            "a", command, str(tmp_path), "a", "", None, registry.profiles(), **fields
        )
        planned, note = plan_launch(tmp_path / "state", spec, connect=connect)
        assert planned.command == command
        return planned.launch, note

    return plan


@pytest.mark.parametrize("line", ["", "-m exec -sread-only hello", "resume --last", "-- exec"])
def test_codex_gets_a_server_and_is_told_its_folder(plan, tmp_path, line):
    launch, note = plan(line)
    address = f"unix://{tmp_path}/state/sessions/a.aux"
    assert launch.command == ("./codex", "--remote", address, "-C", str(tmp_path), *line.split())
    assert launch.companion == ("./codex", "app-server", "--listen", address)
    assert (launch.fallback.command, note) == (("./codex", "--no-daemon", *line.split()), "")
    assert not registry.program_of(launch.companion).shared


def test_settings_go_to_the_server_too(plan):
    launch, _ = plan("-c a=b --enable c --cd=/there")
    assert launch.companion[-2:] == ("--config=a=b", "--enable=c")
    assert "-C" not in launch.command


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("-p review", "-p"),
        ("--add-dir /x", "--add-dir"),
        ("--worktree", "--worktree"),
        ("--a-flag-of-tomorrow", "--a-flag-of-tomorrow"),
        ("resume --last -s read-only", "--sandbox"),
        ("fork --last", "fork"),
        ("-C ..", "a relative --cd"),
        (f"resume {ID}", "another folder"),
    ],
)
def test_what_remote_mode_might_change_runs_with_no_server(plan, line, named):
    launch, note = plan(line)
    assert (launch.command, launch.companion) == (("./codex", "--no-daemon", *line.split()), ())
    assert named in note


def test_a_conversation_of_this_folder_resumes_with_a_server(plan, tmp_path):
    rollout = tmp_path / f"codex-home/sessions/2026/01/02/rollout-x-{ID}.jsonl"
    rollout.parent.mkdir(parents=True)
    rollout.write_text(json.dumps({"payload": {"cwd": str(tmp_path)}}) + "\n")
    assert plan(f"resume {ID}")[0].companion


def test_only_what_this_codex_takes_and_the_user_wants_is_added(plan):
    assert plan("exec hello") == plan("--remote unix://") == (None, "")
    assert plan("", usage="an older one")[0].command == ("./codex",)
    for launch, _ in (plan("", usage="--no-daemon"), plan("", channel="keys"), plan("--no-daemon")):
        assert (launch.command, launch.companion) == (("./codex", "--no-daemon"), ())


def test_a_launch_is_connected_unless_agent_add_has_done_that(plan, tmp_path):
    launch, _ = plan("", connect=True)
    flags = [word.removeprefix("--config=") for word in launch.companion[4:]]
    settings = tomllib.loads("\n".join(flags))
    assert len(settings["hooks"].pop("state")) == len(settings["hooks"]) > 1
    assert list(settings["mcp_servers"]) == ["petbridge"]
    assert launch.fallback.command[2:] == launch.companion[4:]
    assert launch.brings_tools
    assert not (tmp_path / "codex-home").exists()

    installer.add(registry.find("codex"), Setup(tmp_path / "state"))
    assert plan("", connect=True)[0].companion[4:] == ()
