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


def test_a_manager_that_cannot_be_reached_leaves_no_unit_that_cannot_be_removed(machine):
    unit = machine.home / ".config/systemd/user/petbridge.service"
    (machine.root / "managers/systemctl").write_text(
        "#!/bin/sh\necho 'Failed to connect to bus: No medium found' >&2; exit 1"
    )
    said = machine.run("service", "install", "--manager", "systemd", check=False).stderr
    assert "No medium found" in said
    assert not unit.exists()
    unit.write_text("left by an earlier release")
    machine.run("service", "uninstall", "--manager", "systemd")
    assert not unit.exists()


def test_a_service_that_will_not_stop_keeps_its_unit(machine):
    machine.run("service", "install", "--manager", "systemd")
    (machine.root / "managers/systemctl").write_text('#!/bin/sh\n[ "$2" = is-active ]')
    assert machine.run("service", "uninstall", "--manager", "systemd", check=False).returncode
    assert (machine.home / ".config/systemd/user/petbridge.service").exists()


def test_an_upgrade_waits_while_launchd_still_holds_the_old_job(machine):
    (machine.home / "running").touch()
    busy_twice = '[ $1 = bootstrap ] && [ $(grep -c ^bootstrap "$HOME/calls") -le 2 ] && exit 5\n'
    (machine.root / "managers/launchctl").write_text(FAKE.replace("case", busy_twice + "case"))
    machine.run("service", "install", "--manager", "launchd")
    assert (machine.home / "running").exists()
