"""Editing `[[host]]` tables, and the command line that one gives."""

import codecs

import pytest

from ding.errors import UserError
from petbridge.peers.ssh import ssh
from petbridge.settings import host_tables
from petbridge.settings.config import load_settings
from petbridge.settings.hosts import Host

BOX = Host(name="box", ssh="me@box.example")
BEFORE = '# Mine.\n[bridge]\nname = "laptop"  # short\n\n'
TABLE = '[[host]]  # the big one\nname = "Box"\nssh = "old"  # by VPN\n'
AFTER = '# About the other.\n[[host]]\nname = "other"\nssh = "other"\n\n# The end.\n'


@pytest.mark.parametrize(("mark", "newline"), [(b"", b"\n"), (codecs.BOM_UTF8, b"\r\n")])
def test_adding_and_removing_gives_back_the_same_file(tmp_path, mark, newline):
    real, file = tmp_path / "real.toml", tmp_path / "bridge.toml"
    real.write_bytes(original := mark + (BEFORE + AFTER).encode().replace(b"\n", newline))
    file.symlink_to(real)
    host_tables.put(file, BOX)
    assert [host.name for host in load_settings(real).host] == ["other", "box"]
    assert real.read_bytes().startswith(original)
    host_tables.remove(file, "box")
    assert real.read_bytes() == original


def test_a_host_is_changed_or_removed_where_it_stands(tmp_path):
    file = tmp_path / "bridge.toml"
    file.write_text(text := f"{BEFORE}{TABLE}\n{AFTER}")
    host_tables.put(file, BOX)
    assert file.read_text() == text.replace('"old"', '"me@box.example"')
    host_tables.remove(file, "box")
    assert file.read_text() == BEFORE + AFTER


def test_a_file_that_the_edit_would_break_is_left_alone(tmp_path):
    file = tmp_path / "bridge.toml"
    file.write_text(text := 'host = [{name = "a", ssh = "a"}]\n')
    with pytest.raises(UserError, match="by hand"):
        host_tables.put(file, BOX)
    assert file.read_text() == text


@pytest.mark.parametrize(
    "table", ['name = "a b"\nssh = "x"', 'name = "a"\nssh = "\'x"', 'name = "a"']
)
def test_a_bad_table_is_refused(tmp_path, table):
    (file := tmp_path / "bridge.toml").write_text(f"[[host]]\n{table}")
    with pytest.raises(UserError, match=r"host\[1\]"):
        load_settings(file)


def test_ssh_asks_nothing_forwards_nothing_and_keeps_its_host_key_checks():
    line = ssh.command_line(Host(name="box", ssh="me@box -p 2222"), ["link"])
    assert line[-4:] == ["me@box", "-p", "2222", "petbridge link"]
    wanted = {"BatchMode=yes", "ForwardAgent=no", "ForwardX11=no", "ClearAllForwardings=yes"}
    assert wanted <= set(line)
    assert not any("hostkey" in word.lower() or "knownhosts" in word.lower() for word in line)
