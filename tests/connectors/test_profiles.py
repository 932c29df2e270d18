"""The connectors' profiles as data, and the submit key that each takes from a user's key map."""

import json

import msgspec
import pytest

from ding.errors import UserError
from ding.session.gate import NO_SUBMIT_KEY, Facts, hold
from ding.terminal.profiles import Box, Profile, check_profile
from petbridge.connectors import registry


def claude(**bindings):
    return json.dumps({"bindings": [{"context": "Chat", "bindings": bindings}]})


@pytest.mark.parametrize(
    ("name", "file", "content", "key"),
    [
        ("claude", "keybindings.json", "{half written", "return"),
        ("claude", "keybindings.json", claude(**{"ctrl+y": "chat:submit"}), "return"),
        ("claude", "keybindings.json", claude(Enter=None, **{"Opt+Y": "chat:submit"}), "alt+y"),
        ("claude", "keybindings.json", claude(enter=None, **{"ctrl+x s": "chat:submit"}), ""),
        ("claude", "keybindings.json", claude(enter=None, y="chat:submit"), ""),
        ("codex", "config.toml", '\ufeff[tui.keymap.composer]\r\nqueue = ["enter", "f2"]', "f2"),
        ("codex", "config.toml", "[tui.keymap.composer]\nqueue = []", ""),
        ("codex", "config.toml", "tui = 3", "tab"),
        ("opencode", "tui.jsonc", '{keybinds: {input_submit: "<leader>s, ctrl+s"}}', "ctrl+s"),
        ("opencode", "tui.json", '{"keybinds": {"input_submit": "none"}}', ""),
        ("gemini", "keybindings.json", '[{"command": "-input.submit", "keys": ["Enter"]}]', ""),
        ("gemini", "keybindings.json", '[3, {"command": "input.submit"}]', "return"),
    ],
)  # fmt: skip
def test_the_submit_key_follows_the_key_map(name, file, content, key, tmp_path, monkeypatch):
    connector = registry.find(name)
    monkeypatch.setattr(type(connector), "folder", lambda _: tmp_path)
    (tmp_path / file).write_bytes(content.encode())
    profile = connector.profile()
    check_profile(profile)
    assert profile.submit == key
    assert (hold(Facts(profile), 0).reason == NO_SUBMIT_KEY) == (not key)


def test_profiles_survive_being_sent_as_json():
    profiles = registry.profiles()
    assert msgspec.json.decode(msgspec.json.encode(profiles), type=tuple[Profile, ...]) == profiles


@pytest.mark.parametrize(
    ("profile", "complaint"),
    [
        (Profile("a", box=Box("(")), "not a regular expression"),
        (Profile("a", submit="x y"), "no key"),
    ],
)
def test_a_profile_that_a_host_could_not_use_is_refused(profile, complaint):
    with pytest.raises(UserError, match=complaint):
        check_profile(profile)


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/nix/store/x/bin/.claude-unwrapped", "claude-code"),
        ("codex-raw", "codex"),
        (".opencode-wrapped_", "opencode"),
        ("claude-monitor", None),
    ],
)
def test_a_packagers_name_for_a_program_is_seen_through(path, name):
    program = registry.program_of([path])
    assert (program and program.connector.name) == name


def test_gemini_and_opencode_may_not_approve_either(machine):
    for mark in ("GEMINI_CLI", "OPENCODE_PID"):
        refusal = machine.run("approve", "1234", env={mark: "1"}, check=False).stderr
        assert f"{mark} is set" in refusal
