"""The service managers are stand-ins that log their calls; systemd-analyze is real."""

import plistlib
import subprocess
from pathlib import Path

import pytest

from tests.support.programs import need

FAKE = """#!/bin/sh
echo "$*" >>"$HOME/calls"
case $* in
*is-active* | print*) [ -e "$HOME/running" ] ;;
*restart* | bootstrap*) touch "$HOME/running" ;;
*disable* | bootout*) rm -f "$HOME/running" ;;
esac
"""


@pytest.fixture(autouse=True)
def managers(machine):
    folder = machine.root / "managers"
    folder.mkdir()
    for name in ("systemctl", "launchctl"):
        (folder / name).write_text(FAKE)
        (folder / name).chmod(0o755)
    machine.env["PATH"] = f"{folder}:{machine.env['PATH']}"


@pytest.mark.slow
@pytest.mark.parametrize("manager", ["systemd", "launchd"])
def test_install_status_and_uninstall(machine, manager):
    def service(*arguments, **options):
        return machine.run("service", *arguments, "--manager", manager, **options)

    def standing():
        return machine.json("service", "status", "--manager", manager, check=False)

    shown = service("install", "--dry-run", env={"PET_BRIDGE_TOKEN": "HUSH"})
    assert "PET_BRIDGE_TOKEN" in shown.stderr
    assert "HUSH" not in shown.stdout
    assert list(machine.home.iterdir()) == [machine.project]

    service("install")
    assert Path(standing()["file"]).read_text() in shown.stdout
    assert "does not answer" in service("status", check=False).stdout
    machine.start_hub()
    assert "is running" in service("status").stdout
    service("install")
    service("uninstall", "--dry-run")
    assert standing()["running"]
    service("uninstall")
    assert not standing()["installed"]
    assert not (machine.home / "running").exists()
    assert "outside the service" in service("install", check=False).stderr


def test_systemd_accepts_the_unit_whatever_its_paths_hold(machine):
    config = machine.project / 'a "b" 100% $HOME.toml'
    config.touch()
    machine.run("service", "install", "--manager", "systemd", "--config", config)
    unit = machine.home / ".config/systemd/user/petbridge.service"
    verify = [need("systemd-analyze"), "--user", "verify", unit]
    env = machine.env | {"XDG_RUNTIME_DIR": str(machine.root / "tmp")}
    result = subprocess.run(verify, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "petbridge" not in result.stderr
    assert 'a \\"b\\" 100%% $$HOME.toml"' in unit.read_text()
    assert "KillMode=process" in unit.read_text()


def test_the_launchd_job_s_command_runs_a_hub(machine):
    machine.run("service", "install", "--manager", "launchd")
    (file,) = (machine.home / "Library/LaunchAgents").iterdir()
    job = plistlib.loads(file.read_bytes())
    env = job["EnvironmentVariables"] | {"PET_BRIDGE_PORT": "0"}
    hub = machine.spawn(*job["ProgramArguments"], env=env, stdout=subprocess.PIPE)
    assert b"listening on" in hub.stdout.readline()
    assert job["AbandonProcessGroup"]
