import pytest

from ding.errors import UserError
from petbridge.settings.bundled import bundled
from petbridge.settings.config import (
    Settings,
    apply_environment,
    find_config_file,
    load_settings,
    parse_settings,
    save_effective,
)
from petbridge.settings.effective import effective_table
from petbridge.settings.environment import VARIABLES


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path):
    for variable in (*VARIABLES, "PETBRIDGE_CONFIG"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


def load(tmp_path, data):
    file = tmp_path / "bridge.toml"
    file.write_bytes(data.encode() if isinstance(data, str) else data)
    return load_settings(file)


def test_the_sample_changes_nothing():
    assert load_settings(bundled("bridge.toml")) == Settings()


def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path):
    clean = '[bridge]\nport = 1\n[[device]]\nport = "/dev/x"\nprotocol = "buddy"\n'
    saved = '\ufeff\r\n[Bridge]\r\nPORT = 1\r\n\r\n[[Device]]\r\nport="/dev/x"\r\nprotocol="Buddy"'
    assert load(tmp_path, saved) == load(tmp_path, clean) != Settings()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[bridge]\nprot = 1", 'bridge.prot: unknown key. Did you mean "port"?'),
        ("[brige]", 'brige: unknown key. Did you mean "bridge"?'),
        ("[bridge]\nport = 70000", "bridge.port: expected int <= 65535"),
        ('[bridge]\nport = "x"', "bridge.port: expected int, got str"),
        ("[notifications]\nthrottle = 15", "notifications.throttle: expected a number and a unit"),
        (
            '[[sink]]\nkind = "webhok"',
            'sink[1].kind: "webhok" is not known. Did you mean "webhook"',
        ),
        ('[sink]\nkind = "webhook"', "write each as [[sink]]"),
        ('[[session]]\nname = "a"', 'session[1]: the key "command" is missing'),
        ('[[session]]\nname = "a"\ncommand = "codex"', "session[1].command: expected"),
        ('[[device]]\nport = "/a"\n[[device]]\nport = "/a"', 'have the port "/a"'),
        ('[bridge]\npublic_url = "hub.example"', "public_url must be an address"),
        ("[bridge]\nport = 1\nPort = 2", "given twice"),
        ("[bridge\n", "line 1"),
        ("[bridge]".encode("utf-16"), "Save it as UTF-8"),
        pytest.param("#" * 300_000, "256 KiB", id="huge"),
    ],
)
def test_a_bad_file_is_named_with_its_key_and_a_fix(tmp_path, text, message):
    with pytest.raises(UserError) as raised:
        load(tmp_path, text)
    assert str(raised.value).startswith(str(tmp_path / "bridge.toml"))
    assert message in str(raised.value)


def test_the_environment_overrides_the_file():
    environment = {
        "PET_BRIDGE_PORT": "2",
        "PET_BRIDGE_HOST": "",
        "PET_BRIDGE_STORE_RAW": "1",
        "PET_NOTIFY_THROTTLE_MS": "30000",
        "PET_NOTIFY_STATUSES": "error, completed,",
    }
    settings = apply_environment(parse_settings('[bridge]\nport = 1\nhost = "::1"'), environment)
    assert (settings.bridge.port, settings.bridge.host) == (2, "::1")
    assert settings.bridge.store_raw
    assert settings.notifications.throttle == 30
    assert settings.notifications.statuses == ("error", "completed")


def test_a_bad_variable_is_named(monkeypatch):
    monkeypatch.setenv("PET_BRIDGE_PORT", "eighty")
    with pytest.raises(UserError, match="PET_BRIDGE_PORT: expected int"):
        load_settings(None)


def test_a_path_starts_at_the_file_s_folder(tmp_path):
    assert load(tmp_path, '[ding]\nroot = "mail"').ding.root == tmp_path / "mail"


def test_a_file_in_the_working_folder_is_never_picked_up(tmp_path, monkeypatch):
    (tmp_path / "bridge.toml").touch()
    monkeypatch.chdir(tmp_path)
    assert find_config_file() is None
    monkeypatch.setenv("PETBRIDGE_CONFIG", "bridge.toml")
    assert find_config_file() == tmp_path / "bridge.toml"


def test_effective_settings_hold_no_secret(tmp_path):
    text = '[bridge]\ntoken = "HUSH"\n[fleet]\nusername = "u"\npassword = "HUSH"'
    save_effective(tmp_path, parse_settings(text), None)
    assert "HUSH" not in (tmp_path / "settings.json").read_text() + repr(parse_settings(text))
    assert effective_table(tmp_path, "approvals")["hold"] == 60
