import codecs
import json
import os
import shutil
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ding.errors import UserError
from petbridge.pets.library import Library, default_pet
from petbridge.pets.manifest import ROWS, Track, parse_manifest
from petbridge.pets.package import MAX_SHEET_BYTES, check_image, read_folder, read_zip
from petbridge.pets.stage import Stage
from tests.support.pets import manifest, pet_folder, sheet


@pytest.fixture
def library(tmp_path, monkeypatch):
    for variable in ("UNIPET_HOME", "CODEX_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / variable))
    return Library(tmp_path / "state")


def zipped(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def test_the_shipped_pet_is_a_standard_package():
    package = read_folder(default_pet().folder)
    check_image(package)
    assert package.manifest.grid.size == (1536, 1872)
    assert [index for index, _ in package.manifest.track(["waving"]).frames] == [24, 25, 26, 27]


def test_a_package_may_time_loop_and_chain_its_own_animations():
    animations = {
        "idle": {"frames": [{"spriteIndex": 0, "durationMs": 900}, 1], "fps": 4, "loop_start": 1},
        "wave": {"frames": [24, 25], "fps": 10, "loop": False},
        "running-left": {"frames": [3], "loopStart": None, "fallback": "running_left"},
    }
    pet = parse_manifest({"animations": animations}, "moth")
    assert pet.track(["waving"]) == Track(((24, 100), (25, 100), (0, 900), (1, 250)), loop=3)
    assert pet.track(["running_left"]) == Track(((3, 125),))
    assert pet.track(["waving", "running_left"]) == Track(((24, 100), (25, 100), (3, 125)))


_ANIMATION = st.fixed_dictionaries(
    {"frames": st.lists(st.integers(0, 71), min_size=1, max_size=3)},
    optional={"loop": st.booleans(), "fallback": st.sampled_from(list(ROWS))},
)


@given(st.dictionaries(st.sampled_from(list(ROWS)), _ANIMATION), st.sampled_from(list(ROWS)))
def test_every_chain_of_fallbacks_ends_in_a_loop(animations, name):
    track = parse_manifest({"animations": animations}, "moth").track([name])
    assert 0 <= track.loop < len(track.frames)


@pytest.mark.parametrize(
    ("keys", "image", "complaint"),
    [
        ({"spritesheetPath": "../sheet.png"}, None, "inside the package"),
        ({"spritesheetPath": "..\\sheet.png"}, None, "inside the package"),
        ({"spritesheetPath": "/sheet.png"}, None, "inside the package"),
        ({"spritesheetPath": "other.png"}, None, "has no file other.png"),
        ({"displayName": []}, None, "displayName"),
        ({"frame": {"width": 4000}}, None, "over 4096 pixels"),
        ({"animations": {"idle": {"frames": [72]}}}, None, "needs frame 72"),
        ({"animations": {"idle": {"frames": [1], "loop_start": 1}}}, None, "loop_start"),
        ({"animations": {"idle": {"frames": [1], "fallback": "x"}}}, None, "does not exist"),
        ({}, lambda: sheet((100, 100)), "100 x 100 pixels"),
        ({}, lambda: sheet(kind="JPEG"), "PNG or WebP"),
        ({}, lambda: sheet()[:-2000], "damaged"),
        ({}, lambda: sheet() + bytes(MAX_SHEET_BYTES), "over the limit"),
    ],
)
def test_a_bad_package_is_refused_and_the_installed_one_stays(
    library, tmp_path, keys, image, complaint
):
    library.install(read_folder(pet_folder(tmp_path / "good")))
    before = {path: path.stat().st_mtime_ns for path in (tmp_path / "state").rglob("*")}
    with pytest.raises(UserError, match=complaint):
        library.install(read_folder(pet_folder(tmp_path / "bad", image and image(), **keys)))
    assert {path: path.stat().st_mtime_ns for path in (tmp_path / "state").rglob("*")} == before


def test_a_sheet_may_be_neither_a_link_out_nor_a_pipe(tmp_path):
    file = pet_folder(tmp_path / "moth") / "sheet.png"
    file.symlink_to(file.rename(tmp_path / "outside.png"))
    with pytest.raises(UserError, match="leads out"):
        read_folder(file.parent)
    file.unlink()
    os.mkfifo(file)
    with pytest.raises(UserError, match="has no file"):
        read_folder(file.parent)


def test_an_id_is_never_a_path(library, tmp_path):
    library.install(read_folder(pet_folder(tmp_path / "moth", id="../../Big Moth")))
    assert os.listdir(tmp_path / "state/pets") == ["big-moth"]


def test_a_failure_while_replacing_puts_the_old_pet_back(library, tmp_path, monkeypatch):
    library.install(read_folder(pet_folder(tmp_path / "old")))
    rename = Path.rename

    def fail_for_the_new(path, target):
        if path.name == "new":
            raise OSError("disk trouble")
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", fail_for_the_new)
    with pytest.raises(OSError, match="disk trouble"):
        library.install(read_folder(pet_folder(tmp_path / "new", displayName="Other")))
    assert library.find("moth").manifest.name == "Moth"
    assert os.listdir(tmp_path / "state/pets") == ["moth"]


def test_a_zip_as_people_make_it_installs_with_its_unknown_keys(library, tmp_path):
    text = manifest(spriteVersionNumber=2, spritesheetPath="art\\sheet.webp", author="ana")
    members = {
        "Moth/pet.json": codecs.BOM_UTF8 + text.replace(b", ", b",\r\n"),
        "Moth/art/sheet.webp": sheet((1536, 2288), "WEBP"),
        "Moth/install.sh": b"exit 1",
        "__MACOSX/Moth/._pet.json": b"\0",
    }
    library.install(read_zip(zipped(tmp_path / "moth.zip", members)))
    folder = library.find("Moth").folder
    assert sorted(os.listdir(folder)) == ["pet.json", "spritesheet.webp"]
    assert json.loads((folder / "pet.json").read_bytes())["author"] == "ana"
    assert read_folder(folder).manifest.grid.rows == 11


@pytest.mark.parametrize(
    ("more", "complaint"),
    [
        (lambda: {"../escape": b""}, "leads out"),
        (lambda: {"second/pet.json": b"{}"}, "holds 2"),
        (lambda: {"sheet.png": bytes(MAX_SHEET_BYTES + 1)}, "over the limit"),
        (lambda: {"pet.json": b"{"}, "not valid JSON"),
    ],
)
def test_a_bad_zip_is_refused(tmp_path, more, complaint):
    members = {"pet.json": manifest(), "sheet.png": sheet()} | more()
    with pytest.raises(UserError, match=complaint):
        read_zip(zipped(tmp_path / "moth.zip", members))


def test_other_programs_pets_are_seen_and_never_removed(library, tmp_path):
    pet_folder(tmp_path / "UNIPET_HOME/pets/moth")
    pet_folder(tmp_path / "CODEX_HOME/pets/moth")
    pet_folder(tmp_path / "CODEX_HOME/pets/owl", id=None)
    (pet_folder(tmp_path / "CODEX_HOME/pets/torn") / "pet.json").write_text("[")
    assert [(e.id, e.origin, bool(e.problem)) for e in library.entries()] == [
        ("wick", "shipped", False),
        ("moth", "unipet", False),
        ("owl", "codex", False),
        ("torn", "codex", True),
    ]
    for id, complaint in (("owl", "did not install"), ("wick", "part of"), ("..", "no pet")):
        with pytest.raises(UserError, match=complaint):
            library.remove(id)


def test_ids_that_differ_only_in_letters_outside_ascii_stay_apart(library, tmp_path):
    for name in ("小猫-v2", "小狗-v2", "小猫-v2", "小鸟"):
        library.install(read_folder(pet_folder(tmp_path / name, id=name, displayName=name)))
    installed = [entry for entry in library.entries() if entry.origin == "installed"]
    assert sorted(entry.manifest.name for entry in installed) == ["小狗-v2", "小猫-v2", "小鸟"]


def test_an_installed_pet_never_takes_the_shipped_ones_id(library, tmp_path):
    id = library.install(read_folder(pet_folder(tmp_path / "impostor", id="Wick")))
    assert library.find(id).manifest.name == "Moth"
    assert library.find("wick").origin == "shipped"


@pytest.mark.parametrize("rows", [9, 2])
def test_in_a_small_grid_each_row_plays_the_frames_that_it_has(rows):
    pet = parse_manifest({"frame": {"columns": 4, "rows": rows}}, "moth")
    for row, name in enumerate(ROWS):
        first = 4 * row if row < rows else 0
        assert [index for index, _ in pet.track([name]).frames] == list(range(first, first + 4))


def test_the_shipped_pet_stands_in_once_the_chosen_ones_folder_is_deleted(context, tmp_path):
    library, stage = Library(context.home), Stage(context)
    stage.use(library.install(read_folder(pet_folder(tmp_path / "moth"))))
    assert stage.sheet() == sheet()
    shutil.rmtree(library.find("moth").folder)
    assert stage.scene()[0].pet.id == "wick"
    assert stage.sheet() == read_folder(default_pet().folder).sheet
    assert "cannot be shown" in stage.report()["problems"][0]
