def test_it_writes_a_config_once_and_connects_only_when_told(machine):
    (machine.home / ".codex").mkdir()
    file = machine.home / ".config/petbridge/bridge.toml"
    first = machine.run("init").stdout
    assert f"Wrote {file}" in first
    assert "petbridge agent add codex" in first
    assert list((machine.home / ".codex").iterdir()) == []

    file.write_text("[bridge]\nport = 1234\n")
    assert "Codex is connected" in machine.run("init", "--yes").stdout
    assert file.read_text() == "[bridge]\nport = 1234\n"
    assert (machine.home / ".codex/hooks.json").exists()


def test_one_agent_s_broken_settings_do_not_stop_the_others(machine):
    for folder in (".claude", ".codex"):
        (machine.home / folder).mkdir()
    (machine.home / ".claude/settings.json").write_text("{broken")
    result = machine.run("init", "--yes", check=False)
    assert result.returncode == 1
    assert "settings.json" in result.stderr
    assert "Codex is connected" in result.stdout


def test_beside_a_running_hub_it_says_to_restart_it(machine, hub):
    assert "petbridge stop --hub, then petbridge run" in machine.run("init").stdout
