import json
import shutil
import subprocess
import sys

import pytest
from PIL import Image

from firmware.art import build, poses
from firmware.companion import pack
from firmware.companion.colours import PALETTE
from petbridge.device.sim.panel import firmware_command
from scripts import device_scenes
from tests.support.device import micropython

FIRMWARE = build.ROOT / "firmware"
SHEET = build.PET / "spritesheet.png"


@pytest.mark.slow
def test_the_committed_art_is_what_the_script_builds():
    animations = poses.animations()
    assert build.PACK.read_bytes() == build.build_pack(animations)
    assert json.loads((build.PET / "pet.json").read_text()) == build.MANIFEST
    with Image.open(SHEET) as sheet:
        built = build.build_sheet(animations)
        assert sheet.convert("RGBA").tobytes() == built.convert("RGBA").tobytes()
    assert len(set(PALETTE)) == 16


def test_each_row_of_the_pet_has_the_frames_that_codex_plays_and_they_move():
    with Image.open(SHEET) as file:
        sheet = file.convert("RGBA")
    assert sheet.size == (8 * 192, 9 * 208)
    for row, count in enumerate((6, 8, 8, 4, 5, 8, 6, 6, 6)):
        cells = [sheet.crop((x, row * 208, x + 192, row * 208 + 208)) for x in range(0, 1536, 192)]
        assert [bool(cell.getbbox()) for cell in cells] == [n < count for n in range(8)]
        assert len({cell.tobytes() for cell in cells[:count]}) > count / 2


@pytest.mark.parametrize("interpreter", ["micropython", "cpython"])
def test_each_scene_is_drawn_as_the_docs_show_it(boot, interpreter):
    bench = boot(command=firmware_command(None) if interpreter == "cpython" else None)
    seen = set()
    for name in device_scenes.scenes(bench):
        with Image.open(device_scenes.FOLDER / f"device-{name}.png") as picture:
            assert bench.panel.screen.tobytes() == picture.convert("RGB").tobytes(), name
        seen.add(bench.panel.screen.tobytes())
    assert len(seen) == 9


@pytest.mark.parametrize(
    "damage", [lambda d: d[:-1], lambda d: b"", lambda d: d[:4] + b"\2" + d[5:]]
)
def test_a_short_or_foreign_pack_is_refused(damage):
    with pytest.raises(ValueError, match="art pack"):
        pack.unpack(damage(build.PACK.read_bytes()))


def test_a_damaged_pack_is_never_drawn_and_the_screen_says_what_to_do(boot, tmp_path):
    copy = shutil.copytree(FIRMWARE, tmp_path / "copy")
    data = bytearray(build.PACK.read_bytes())
    data[5000] ^= 1
    (copy / "companion/art.pack").write_bytes(data)
    bench = boot(command=[micropython(), copy / "sim/boot.py"])
    assert bench.reported("text") == [
        "Stopped: the art pack is damaged",
        "Run petbridge device flash",
    ]
    assert not bench.reported("area")
    assert bench.reported("motors") == [False]


def test_the_shipped_files_compile_for_the_board_and_only_one_knows_it(tmp_path):
    files = [FIRMWARE / "main.py", *(FIRMWARE / "companion").glob("*.py")]
    for file in files:
        compiler = [sys.executable, "-m", "mpy_cross", "-march=xtensawin"]
        subprocess.run([*compiler, "-o", tmp_path / "out.mpy", file], check=True)
    assert [file.name for file in files if "M5" in file.read_text()] == ["board.py"]
