"""Care for the user's files, beyond what the conformance test asks of every vendor."""

import json
import os
import subprocess
import tomllib
from pathlib import Path

import pytest

from petbridge.connectors import installer, registry
from petbridge.connectors.install import files
from petbridge.connectors.install.setup import Setup
from tests.connectors.homes import put, snapshot
from tests.support.programs import need

THEIRS = {"type": "command", "command": "say done"}


@pytest.fixture
def settings(machine):
    put(machine.home, {".claude/settings.json": '{"model": "opus"}\n'})
    return machine.home / ".claude/settings.json"


def read(path):
    return json.loads(path.read_text())


def edit(path, change):
    data = read(path)
    change(data)
    path.write_text(json.dumps(data, indent=2))


def test_installed_hook_entries_never_change():
    parts = registry.find("codex").parts(Setup(Path("/state")))
    entries = {part.keys[1]: part.value for part in parts if part.keys[0] == "hooks"}
    usual = {
        "type": "command",
        "command": "[ ! -r /state/hook.sh ] || exec /bin/sh /state/hook.sh codex",
    }
    timeouts = {"PermissionRequest": 3600, "Interrupt": 3, "SessionEnd": 3}
    assert len(entries) == 12
    assert entries == {event: usual | {"timeout": timeouts.get(event, 10)} for event in entries}


@pytest.mark.parametrize("shell", ["sh", "bash", "zsh", "fish"])
def test_the_hook_command_suits_any_shell(machine, shell):
    setup = Setup(machine.root / 'it\'s "a" $HOME')
    command = [need(shell), "-c", setup.command("codex", "Stop")]
    assert subprocess.check_output(command, env=machine.env) == b""
    put(setup.home, {"hook.sh": 'echo "$@" $PPID'})
    assert (
        subprocess.check_output(command, env=machine.env).decode() == f"codex Stop {os.getpid()}\n"
    )


def test_others_hooks_stay_first_on_every_event_and_ours_keep_their_place(agent, settings):
    events = registry.find("claude-code").steps
    edit(settings, lambda data: data.update(hooks={e: [{"hooks": [THEIRS]}] for e in events}))
    agent("add", "claude-code")
    assert all(groups[0] == {"hooks": [THEIRS]} for groups in read(settings)["hooks"].values())

    def meddle(data):
        data["hooks"]["Stop"][1]["hooks"].append(THEIRS)
        data["hooks"]["Stop"].append({"matcher": "", "hooks": [THEIRS]})

    edit(settings, meddle)
    assert "no file had to change" in agent("add", "claude-code")
    agent("remove", "claude-code")
    hooks = {event: [{"hooks": [THEIRS]}] for event in events}
    hooks["Stop"] += [{"hooks": [THEIRS]}, {"matcher": "", "hooks": [THEIRS]}]
    assert read(settings) == {"model": "opus", "hooks": hooks}


def test_a_new_state_folder_replaces_the_entries(machine, agent, settings, monkeypatch):
    agent("add", "claude-code")
    monkeypatch.setenv("PETBRIDGE_HOME", str(machine.root / "new one"))
    assert "outdated" in agent("status", "claude-code")
    agent("add", "claude-code")
    assert len(read(settings)["hooks"]["Stop"]) == 1
    assert str(machine.state) not in settings.read_text()


def test_a_file_that_changes_meanwhile_is_read_again(agent, settings, monkeypatch):
    def another_program_writes(path):
        if path == settings:
            edit(settings, lambda data: data.update(theme="dark"))

    monkeypatch.setattr(files, "check_writable", another_program_writes)
    agent("add", "claude-code")
    assert read(settings).keys() == {"model", "theme", "hooks", "permissions"}
    agent("remove", "claude-code")
    assert read(settings) == {"model": "opus", "theme": "dark"}


def test_a_private_backup_precedes_each_write(machine, agent, settings):
    contents = []
    for verb in ("add", "remove"):
        contents.append(settings.read_bytes())
        agent(verb, "claude-code")
    backups = sorted(machine.state.glob("backups/settings.json-*/*.bak"))
    assert [backup.read_bytes() for backup in backups] == contents
    assert {backup.stat().st_mode & 0o777 for backup in backups} == {0o600}


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_linked_file_stays_linked_and_keeps_its_mode(machine, agent, settings, link):
    dotfile = settings.rename(machine.home / "dotfile.json")
    dotfile.chmod(0o640)
    link(dotfile, settings)
    agent("add", "claude-code")
    assert "hooks" in read(dotfile)
    agent("remove", "claude-code")
    assert settings.samefile(dotfile)
    assert (read(dotfile), dotfile.stat().st_mode & 0o777) == ({"model": "opus"}, 0o640)


def test_a_read_only_file_stops_everything(machine, agent):
    put(machine.home, {".claude.json": "{}"})
    (machine.home / ".claude.json").chmod(0o444)
    before = snapshot(machine.root)
    assert ".claude.json is read-only" in agent("add", "claude-code", exit_code=1)
    assert snapshot(machine.root) == before


@pytest.mark.parametrize("hooks", [[], {"Stop": "say done"}])
def test_a_setting_of_another_shape_is_refused(agent, settings, hooks):
    edit(settings, lambda data: data.update(hooks=hooks))
    assert "should be a" in agent("add", "claude-code", exit_code=1)
    assert read(settings)["hooks"] == hooks


@pytest.mark.parametrize(
    ("name", "variable", "file"),
    [
        ("codex", "CODEX_HOME", "hooks.json"),
        ("claude-code", "CLAUDE_CONFIG_DIR", ".claude.json"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json"),
        ("opencode", "XDG_CONFIG_HOME", "opencode/plugins/petbridge.js"),
        ("copilot", "COPILOT_HOME", "hooks/petbridge.json"),
        ("hermes", "HERMES_HOME", "config.yaml"),
        ("openclaw", "OPENCLAW_STATE_DIR", "openclaw.json"),
        ("deepseek-tui", "CODEWHALE_HOME", "config.toml"),
        ("deepseek-tui", "DEEPSEEK_CONFIG_PATH", ""),
    ],
)
def test_the_vendors_own_variable_moves_it(machine, agent, monkeypatch, name, variable, file):
    monkeypatch.setenv(variable, str(machine.root / "moved"))
    agent("add", name)
    assert (machine.root / "moved" / file).is_file()
    assert snapshot(machine.home) == {"project": None}


def test_codewhale_gets_the_config_it_reads_and_keeps_its_switch(machine, agent):
    off = "[hooks]\nenabled = false\n"
    put(machine.home, {".deepseek/config.toml": off})
    assert "hooks.enabled = false" in agent("add", "codewhale")
    assert not (machine.home / ".codewhale").exists()
    assert not tomllib.loads((machine.home / ".deepseek/config.toml").read_text())["hooks"][
        "enabled"
    ]
    agent("remove", "deepseek-tui")

    put(machine.home, {".codewhale/config.toml": ""})
    agent("add", "deepseek-tui")
    assert (machine.home / ".deepseek/config.toml").read_text() == off
    assert "session_idle" in (machine.home / ".codewhale/config.toml").read_text()


def test_the_old_deepseek_tui_is_not_given_events_it_lacks(machine, agent):
    put(machine.root, {"bin/deepseek-tui": ""})
    (machine.root / "bin/deepseek-tui").chmod(0o755)
    assert "Upgrade it" in agent("add", "deepseek-tui", exit_code=1)


@pytest.mark.parametrize(
    ("says", "refusal"),
    [
        ("codewhale 0.9.10 (1a2b3c4)", "Codewhale is 0.9.10"),
        ("codewhale v0.8.64", "Codewhale is 0.8.64"),
        ("usage: codewhale", "names no version"),
        ("codewhale 0.9.11", ""),
        ("codewhale 0.10.0", ""),
    ],
)
def test_codewhale_is_not_given_events_that_would_void_its_config(machine, agent, says, refusal):
    put(machine.root, {"bin/codewhale": f"#!/bin/sh\necho '{says}'"})
    (machine.root / "bin/codewhale").chmod(0o755)
    assert refusal in agent("add", "codewhale", exit_code=int(bool(refusal)))
    assert (machine.home / ".codewhale/config.toml").exists() == (not refusal)


def test_project_installs_at_the_top_of_the_repository(machine, agent, monkeypatch):
    put(machine.project, {".git/HEAD": "", "src/a.py": ""})
    monkeypatch.chdir(machine.project / "src")
    agent("add", "codex", "--project")
    assert (machine.project / ".codex/hooks.json").exists()
    assert not (machine.home / ".codex").exists()
    assert installer.has_mcp("codex", str(machine.project / "src"))
    assert not installer.has_mcp("codex", str(machine.home))
    agent("add", "codex")
    assert "Keep one of the two" in agent("status", "codex", "--project")
    assert "Leave out --project" in agent("add", "hermes", "--project", exit_code=1)


def test_tasks_are_a_server_of_their_own_that_is_never_approved(machine, agent):
    config = machine.home / ".codex/config.toml"
    agent("add", "codex")
    without = snapshot(machine.home)
    agent("add", "codex", "--tasks")
    agent("add", "codex")
    servers = tomllib.loads(config.read_text())["mcp_servers"]
    assert servers["petbridge"]["default_tools_approval_mode"] == "approve"
    assert "default_tools_approval_mode" not in servers["petbridge-tasks"]
    assert servers["petbridge-tasks"]["args"][-2:] == ["mcp", "--tasks"]
    assert (machine.home / ".codex/skills/petbridge-delegate/SKILL.md").exists()
    agent("remove", "codex", "--tasks")
    assert snapshot(machine.home) == without


def test_extras_added_later_leave_with_the_rest(machine, agent):
    agent("add", "claude-code")
    agent("add", "claude-code", "--tasks", "--status-line")
    agent("remove", "claude-code")
    assert snapshot(machine.home) == {"project": None}


def test_the_users_status_line_still_works_and_comes_back(machine, agent, settings):
    line = {"type": "command", "command": 'echo "it\'s $(wc -c)" # mine', "padding": 2}
    edit(settings, lambda data: data.update(statusLine=line))
    for _ in range(2):
        agent("add", "claude-code", "--status-line")
    put(machine.state, {"hook.sh": 'echo noise; { echo "$@"; cat; } >>"$HOME/got"'})
    command = ["/bin/sh", "-c", read(settings)["statusLine"]["command"]]
    shown = subprocess.check_output(command, input=b'{"a":"\\n"}\n', env=machine.env)
    assert shown.split() == [b"it's", b"11"]
    assert (machine.home / "got").read_text() == 'claude-code StatusLine\n{"a":"\\n"}\n'

    edit(settings, lambda data: data.update(theme="dark"))
    agent("remove", "claude-code", "--status-line")
    assert read(settings)["statusLine"] == line
    assert "hooks" in read(settings)
    assert "not support --status-line" in agent("add", "codex", "--status-line", exit_code=1)


@pytest.mark.parametrize("old", ["pet-claude-hook", "node /opt/pet/src/claude-hook.js"])
def test_codex_pet_bridges_entries_are_pointed_out_and_kept(agent, settings, old):
    group = {"hooks": [THEIRS | {"command": old}]}
    edit(settings, lambda data: data.update(hooks={"Stop": [group], "Notification": [group]}))
    assert agent("add", "claude-code").count("may show twice") == 1
    assert read(settings)["hooks"]["Stop"][0] == group


@pytest.mark.parametrize(
    ("name", "file", "text", "warning"),
    [
        ("codex", ".codex/hooks.json", '{"version": 1}', "has the key 'version'"),
        ("codex", ".codex/hooks.json", "\ufeff{}", "has a byte order mark"),
        ("claude-code", ".claude/settings.json", '{"disableAllHooks": true}', "will not run"),
        ("hermes", ".hermes/config.yaml", "plugins:\n  disabled: [petbridge]", "will not run"),
    ],
)
def test_a_setting_that_stops_the_hooks_is_pointed_out(machine, agent, name, file, text, warning):
    put(machine.home, {file: text})
    assert warning in agent("add", name)


def test_a_wrong_name_gets_a_hint(agent):
    assert "Did you mean codex?" in agent("add", "codx", exit_code=2)
    assert "add claude-code" in agent("add", "cursor", exit_code=2)
