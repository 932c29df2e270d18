import socket

from petbridge.settings.config import parse_settings, save_effective


def test_the_default_name_stays_when_the_network_renames_the_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("PETBRIDGE_HOME", str(tmp_path))
    names = []
    for host, config in [("mac.local", ""), ("dhcp-7", '[bridge]\nname = "own"'), ("cafe.lan", "")]:
        monkeypatch.setattr(socket, "gethostname", lambda host=host: host)
        save_effective(tmp_path, settings := parse_settings(config), None)
        names.append(settings.bridge.name)
    assert names == ["mac", "own", "mac"]
