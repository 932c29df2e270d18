"""Replacing files all or not at all: plans that are repeated, overtaken, or put back."""

import os
from pathlib import Path

import pytest

from petbridge.work import replacing
from petbridge.work.files import files_among, stamp, walk
from petbridge.work.replacing import Edited, Plan, Step, carry_out
from tests.support.worktrees import files_in, write


@pytest.fixture
def top(tmp_path):
    files = {"a": "a", "dir/deep/b": "b", "link": Path("a"), "z": "z", "zz": "zz"}
    write(tmp_path / "top", files)
    return tmp_path / "top"


def planned(top, files):
    """None deletes."""
    staging = top.parent / "staging"
    write(staging, {"going": ""} | {f"new/{name}": new for name, new in files.items() if new})
    (staging / "old").mkdir()
    steps = [
        Step(name.encode(), stamp(top / name), stamp(staging / "new" / name)) for name in files
    ]
    return Plan(str(top), str(staging), steps)


def test_a_plan_that_is_carried_out_twice_deletes_no_file_that_was_made_since(top):
    plan = planned(top, {"a": None, "dir/deep/b": None, "new/deep/c": "c", "link": Path("z")})
    carry_out(plan)
    assert not (top / "dir").exists()
    write(top, {"a": "made since"})
    before = files_in(top)
    carry_out(plan)
    assert (files_in(top), before["link"], before["new/deep/c"][0]) == (before, Path("z"), b"c")


def test_one_edited_file_has_all_the_others_put_back_and_for_good(top):
    plan = planned(top, {"dir/deep/b": None, "link": Path("z"), "new": "n", "z": "2", "zz": "2"})
    write(top, {"z": "the user's"})
    before = files_in(top)
    for _ in range(2):
        with pytest.raises(Edited):
            carry_out(plan)
        assert files_in(top) == before


def test_a_file_is_put_back_although_its_folders_went_with_it(top):
    before, plan = files_in(top), planned(top, {"dir/deep/b": None, "a": "2"})
    carry_out(plan)
    replacing._put_back(plan)
    assert files_in(top) == before


def test_no_file_is_written_through_a_link_that_took_a_folders_place(top, tmp_path):
    plan = planned(top, {"new/deep/c": "c"})
    (tmp_path / "outside").mkdir()
    write(top, {"new": tmp_path / "outside"})
    with pytest.raises(Edited):
        carry_out(plan)
    assert os.listdir(tmp_path / "outside") == []


def test_a_link_to_a_folder_is_a_file_and_is_never_followed(top):
    write(top, {"to-dir": Path("dir"), "dangling": Path("nowhere")})
    assert files_among(str(top), ["to-dir", "to-dir/deep/b", "dir"]) == {"to-dir"}
    assert sorted(walk(str(top), {"a", "z", "zz"})) == ["dangling", "dir/deep/b", "link", "to-dir"]
