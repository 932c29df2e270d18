import json
import os
from pathlib import Path

import pytest

from ding.session.folder import record_file
from petbridge.connectors import registry
from petbridge.connectors.install.parts import Feature
from petbridge.connectors.install.setup import Setup
from petbridge.connectors.launching import LaunchRequest

THEIRS = {"model": "m", "env": {"KEY": "secret"}, "permissions": {"allow": ["Bash(ls)"]}}


@pytest.fixture
def launch(tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "claude"))
    monkeypatch.setattr(LaunchRequest, "usage", lambda self: "--plugin-dir <path>")

    def launch(*arguments, channel=True, connect=(Feature.HOOKS, Feature.MCP)):
        wish = LaunchRequest(
            program=("claude",),
            arguments=arguments,
            cwd=str(tmp_path),
            setup=Setup(tmp_path / "state"),
            channel=channel,
            socket=tmp_path / "api.aux",
            connect=frozenset(connect),
        )
        plan = registry.find("claude-code").launch(wish)
        return plan and plan.launch.command

    return launch


@pytest.mark.parametrize("given", [json.dumps(THEIRS), "mine.json"], ids=["inline", "file"])
def test_the_users_own_settings_and_flags_are_kept(launch, tmp_path, given):
    (tmp_path / "mine.json").write_text(json.dumps(THEIRS))
    _, mod, servers, settings, *rest = launch("--settings", given, "--mcp-config=x.json", "hello")

    assert rest == ["--mcp-config=x.json", "hello"]
    assert (Path(mod.partition("=")[2]) / "hooks/mod.js").is_file()
    assert list(json.loads(servers.partition("=")[2])["mcpServers"]) == ["petbridge"]
    merged = json.loads(Path(settings.partition("=")[2]).read_text())
    assert merged["permissions"]["allow"] == ["Bash(ls)", "mcp__petbridge"]
    assert (merged["env"], len(merged["hooks"]["Stop"])) == (THEIRS["env"], 1)


@pytest.mark.parametrize(
    "arguments", [("-p", "hi"), ("mcp", "list"), ("--bare",), ("--settings", "{broken")]
)
def test_a_launch_that_cannot_be_connected_is_left_alone(launch, arguments):
    assert launch(*arguments) is None


def test_keys_alone_get_no_mod_and_a_strict_list_of_servers_stays_strict(launch):
    command = launch("--strict-mcp-config", channel=False)
    assert [word.partition("=")[0] for word in command[1:]] == ["--settings", "--strict-mcp-config"]


def test_a_launch_removes_the_settings_of_sessions_that_are_forgotten(launch, tmp_path):
    launch()
    folder = tmp_path / "state/launches"
    record = record_file(tmp_path / "state", "listed")
    record.parent.mkdir()
    record.touch()
    for name in ("listed", "forgotten"):
        (folder / f"{name}.json").touch()
        os.utime(folder / f"{name}.json", (0, 0))
    (folder / "starting.json").touch()

    launch()

    assert {file.stem for file in folder.glob("*.json")} == {"api", "listed", "starting"}
