import os
import tty
from contextlib import closing
from pathlib import Path

import pytest

from petbridge.settings.bundled import bundled
from tests.support.device import Bench, micropython

ESP32 = """
class NVS:
    def __init__(self, space): self.space = space
    def set_u8(self, key, value): self.entry = f"{self.space}.{key}={value}"
    def commit(self):
        with open("nvs", "w") as file: file.write(self.entry)
"""


@pytest.fixture
def board(machine):
    """The port of a board whose flash is `machine.project`. Its modules are in `machine.root`."""
    console, port = os.openpty()
    tty.setraw(port)
    script = Path(__file__).with_name("raw_repl.py")
    modules = {"MICROPYPATH": f"{machine.root}:{machine.root}"}
    machine.spawn(micropython(), script, stdin=console, stdout=console, env=modules)
    yield os.ttyname(port)
    os.close(console)
    os.close(port)


def test_real_mpremote_copies_firmware_that_then_runs(machine, board):
    flash = machine.project
    (machine.root / "M5.py").touch()
    (machine.root / "esp32.py").write_text(ESP32)
    (flash / "main.py").write_text("print('mine')")
    assert f'port = "{board}"' in machine.run("device", "flash", board).stdout
    machine.run("device", "flash", board)
    assert [path.read_text() for path in flash.glob("main.py.*")] == ["print('mine')"]
    assert (flash / "nvs").read_text() == "uiflow.boot_option=0"

    (flash / "sim").symlink_to(bundled("firmware") / "sim")
    with closing(Bench(flash, command=[micropython(), flash / "sim/boot.py"])) as bench:
        assert bench.find("NO CONNECTION")


def test_a_board_without_uiflow_is_left_as_it_was(machine, board):
    result = machine.run("device", "flash", board, check=False)
    assert result.returncode == 1
    assert "runs UIFlow2" in result.stderr
    assert not list(machine.project.iterdir())
